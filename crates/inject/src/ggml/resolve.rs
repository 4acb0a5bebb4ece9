//! Finding the real function. A back end that was loaded with `dlopen` is not behind us in the search order, and a process may
//! have several ggmls, so each place that calls us is looked up by itself.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::library::Ggml;

/// `GGML_STATUS_FAILED`.
const FAILED: usize = u32::MAX as usize;

type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize) -> usize;

pub(super) struct Hook {
    name: &'static str,
    newest: AtomicPtr<Site>,
}

pub(super) struct Site {
    caller: usize,
    era: u64,
    real: Option<Real>,
    ggml: OnceLock<Option<&'static Ggml>>,
    older: Option<&'static Site>,
}

pub(super) struct Call {
    pub(super) site: &'static Site,
    pub(super) words: [usize; 5],
}

/// How many libraries have been closed. No address is trusted from one era to the next. Keeping them loaded instead would
/// give a later ggml an earlier one's parts.
static ERA: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// As for the real `dlclose`.
unsafe fn close(handle: *mut c_void) -> c_int {
    // SAFETY: the C library has it, behind us.
    unsafe {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_void) -> c_int>(libc::dlsym(
            libc::RTLD_NEXT,
            c"dlclose".as_ptr(),
        ))(handle)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own call.
    let result = unsafe { close(handle) };
    ERA.fetch_add(1, Release);
    result
}

/// A loaded library.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Library(usize);

impl Library {
    fn named(path: *const libc::c_char) -> Option<Self> {
        // SAFETY: reopening a loaded library runs no code. Its handle lasts while the program has it open.
        let handle = unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // SAFETY: it only undoes that.
        (!handle.is_null() && unsafe { close(handle) } == 0).then_some(Self(handle.addr()))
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
        // SAFETY: it only forgets our own failure, which the program would take for one of its own.
        unsafe { libc::dlerror() };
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
        Self { name, newest: AtomicPtr::new(std::ptr::null_mut()) }
    }

    #[inline]
    pub(super) fn site(&'static self, caller: usize) -> &'static Site {
        // SAFETY: sites are leaked.
        let (newest, era) = (unsafe { self.newest.load(Acquire).as_ref() }, ERA.load(Acquire));
        let mut current = std::iter::successors(newest, |site| site.older).take_while(|site| site.era == era);
        current.find(|site| site.caller == caller).unwrap_or_else(|| self.add(newest, caller, era))
    }

    /// Of two that are added at once, one is lost, and is added again later.
    #[cold]
    fn add(&self, older: Option<&'static Site>, caller: usize, era: u64) -> &'static Site {
        // The loader looks among the global libraries first, and then among the caller's own.
        let own = || Library::holding(caller)?.symbol(self.name);
        let address = Library(libc::RTLD_NEXT.addr())
            .symbol(self.name)
            .or_else(own)
            .or_else(|| Library::any_with(self.name));
        // SAFETY: it is the function of that name, and extra arguments in registers do no harm.
        let real = address.map(|address| unsafe { std::mem::transmute::<usize, Real>(address) });
        let site = Box::leak(Box::new(Site { caller, era, real, ggml: OnceLock::new(), older }));
        self.newest.store(site, Release);
        site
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
        *self.site.ggml.get_or_init(|| Ggml::of(self.library()?, self.site.era))
    }
}
