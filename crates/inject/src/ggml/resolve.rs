//! Finding the real function. A back end that was loaded with `dlopen` is not behind us in the search order, and a process may
//! have several ggmls, so each place that calls us is looked up by itself.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use super::library::Ggml;

/// `GGML_STATUS_FAILED`.
const FAILED: usize = u32::MAX as usize;

type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize) -> usize;

pub(super) struct Hook {
    name: &'static str,
    first: OnceLock<Box<Site>>,
}

pub(super) struct Site {
    caller: usize,
    real: Option<Real>,
    ggml: OnceLock<Option<&'static Ggml>>,
    next: OnceLock<Box<Site>>,
}

pub(super) struct Call {
    pub(super) site: &'static Site,
    pub(super) words: [usize; 5],
}

/// A loaded library.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Library(usize);

impl Library {
    fn named(path: *const libc::c_char) -> Option<Self> {
        // SAFETY: reopening a loaded library runs no code. It is never closed, as its addresses are kept.
        let handle = unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle.addr()))
    }

    fn holding(address: usize) -> Option<Self> {
        // SAFETY: `dladdr` accepts any address, and fills `info`.
        unsafe {
            let mut info = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(address as *const c_void, &mut info) != 0).then(|| Self::named(info.dli_fname))?
        }
    }

    /// From it or what it links to, and never our own. `name` ends in a zero.
    pub(super) fn symbol(self, name: &str) -> Option<usize> {
        // SAFETY: the handle is open, or is `RTLD_NEXT`.
        let address = unsafe {
            libc::dlsym(self.0 as *mut c_void, CStr::from_bytes_with_nul(name.as_bytes()).ok()?.as_ptr())
        }
        .addr();
        (address != 0 && Self::holding(address) != Self::holding(Self::named as *const () as usize))
            .then_some(address)
    }

    /// For a caller that left no return address of its own.
    fn any_with(name: &str) -> Option<usize> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let code = maps
            .lines()
            .filter(|line| line.contains(" r-xp "))
            .filter_map(|line| usize::from_str_radix(line.split('-').next()?, 16).ok());
        code.filter_map(Self::holding).find_map(|library| library.symbol(name))
    }
}

impl Hook {
    pub(super) const fn new(name: &'static str) -> Self {
        Self { name, first: OnceLock::new() }
    }

    #[inline]
    pub(super) fn site(&'static self, caller: usize) -> &'static Site {
        let mut place = &self.first;
        loop {
            let site = place.get().map_or_else(|| self.add(place, caller), |site| &**site);
            if site.caller == caller {
                return site;
            }
            place = &site.next;
        }
    }

    #[cold]
    fn add(&self, place: &'static OnceLock<Box<Site>>, caller: usize) -> &'static Site {
        // The loader looks among the global libraries first, and then among the caller's own.
        let own = || Library::holding(caller)?.symbol(self.name);
        let address = Library(libc::RTLD_NEXT.addr())
            .symbol(self.name)
            .or_else(own)
            .or_else(|| Library::any_with(self.name));
        // SAFETY: it is the function of that name, and extra arguments in registers do no harm.
        let real = address.map(|address| unsafe { std::mem::transmute::<usize, Real>(address) });
        let site = Box::new(Site { caller, real, ggml: OnceLock::new(), next: OnceLock::new() });
        place.get_or_init(|| site)
    }
}

impl Call {
    #[inline]
    pub(super) fn pass(&self) -> usize {
        let [a, b, c, d, e] = self.words;
        // SAFETY: the program's own call, as it made it.
        self.site.real.map_or(FAILED, |real| unsafe { real(a, b, c, d, e) })
    }

    pub(super) fn library(&self) -> Option<Library> {
        Library::holding(self.site.real? as usize)
    }

    /// `None` for one that is not understood.
    pub(super) fn ggml(&self) -> Option<&'static Ggml> {
        *self.site.ggml.get_or_init(|| Ggml::of(self.library()?))
    }
}
