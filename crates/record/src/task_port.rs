//! How a process on macOS hands its task port to devprof, whose sampler reads its stacks through it.
//!
//! Only root may take another process's port. So devprof registers a service with launchd, puts its
//! name in the program's environment, and each process sends its own port there.
//!
//! The port gives full control of a process. The name is free for anyone once devprof has ended, so a
//! process sends its port only while the devprof that the name stands for is still running.

use std::ffi::{CString, c_int, c_void};
use std::io;

use mach2::bootstrap::{bootstrap_check_in, bootstrap_look_up};
use mach2::kern_return::{KERN_SUCCESS, kern_return_t};
use mach2::mach_port::{mach_port_deallocate, mach_port_set_attributes};
use mach2::message::{
    MACH_MSG_PORT_DESCRIPTOR, MACH_MSG_TYPE_COPY_SEND, MACH_MSG_TYPE_MOVE_SEND,
    MACH_MSGH_BITS_COMPLEX, MACH_RCV_MSG, MACH_RCV_TIMEOUT, MACH_SEND_MSG, MACH_SEND_TIMEOUT,
    mach_msg, mach_msg_body_t, mach_msg_destroy, mach_msg_header_t, mach_msg_port_descriptor_t,
    mach_msg_trailer_t,
};
use mach2::port::{MACH_PORT_LIMITS_INFO, MACH_PORT_NULL, MACH_PORT_QLIMIT_MAX, mach_port_t};
use mach2::task::task_get_special_port;
use mach2::task_special_ports::{TASK_BOOTSTRAP_PORT, TASK_KERNEL_PORT};
use mach2::traps::mach_task_self;

/// The environment variable with the name of the service.
pub const VARIABLE: &str = "DEVPROF_TASK_PORTS";

unsafe extern "C" {
    fn csops(pid: c_int, operation: u32, result: *mut c_void, size: usize) -> c_int;
    fn pid_for_task(task: mach_port_t, pid: *mut c_int) -> kern_return_t;
}

/// One reference to a right to send to a port.
pub struct Port(mach_port_t);

impl Port {
    pub fn name(&self) -> mach_port_t {
        self.0
    }

    fn of_own_task(which: c_int) -> Option<Self> {
        let mut name = MACH_PORT_NULL;
        // SAFETY: the call only writes to `name`.
        let status = unsafe { task_get_special_port(mach_task_self(), which, &mut name) };
        (status == KERN_SUCCESS).then(|| Self(name))
    }

    /// Returns `None` unless this is the port of a task that is still there.
    fn pid(&self) -> Option<u32> {
        let mut pid = 0;
        // SAFETY: the call only writes to `pid`.
        let status = unsafe { pid_for_task(self.0, &mut pid) };
        (status == KERN_SUCCESS).then_some(pid as u32)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: this owns one reference.
        unsafe { mach_port_deallocate(mach_task_self(), self.0) };
    }
}

#[repr(C)]
struct Message {
    header: mach_msg_header_t,
    body: mach_msg_body_t,
    task: mach_msg_port_descriptor_t,
    /// The kernel appends this for the receiver.
    trailer: mach_msg_trailer_t,
}

impl Message {
    const SENT_BYTES: u32 = std::mem::offset_of!(Self, trailer) as u32;

    fn empty() -> Self {
        // SAFETY: it has only numbers.
        unsafe { std::mem::zeroed() }
    }

    fn has_one_port(&self) -> bool {
        self.header.msgh_bits & MACH_MSGH_BITS_COMPLEX != 0
            && self.body.msgh_descriptor_count == 1
            && u32::from(self.task.type_) == MACH_MSG_PORT_DESCRIPTOR
            && u32::from(self.task.disposition) == MACH_MSG_TYPE_MOVE_SEND
    }
}

/// Sends this process's task port, if devprof has asked for it and that is safe. It never waits for
/// devprof, and returns `None` if nothing was sent.
pub fn hand_over() -> Option<()> {
    let service_name = std::env::var(VARIABLE).ok()?;
    let c_name = CString::new(&*service_name).ok()?;
    let task = movable_own_task()?;
    let bootstrap = Port::of_own_task(TASK_BOOTSTRAP_PORT)?;
    let mut name = MACH_PORT_NULL;
    // SAFETY: the service's name is a C string, and the call only writes to `name`.
    let status = unsafe { bootstrap_look_up(bootstrap.0, c_name.as_ptr(), &mut name) };
    let service = (status == KERN_SUCCESS).then(|| Port(name))?;
    // A devprof that runs after the look-up held its name during it.
    let owner = service_name.split('.').nth(1)?.parse().ok()?;
    if service_name_of(owner)? != service_name {
        return None;
    }

    let mut message = Message::empty();
    message.header.msgh_bits = MACH_MSG_TYPE_COPY_SEND | MACH_MSGH_BITS_COMPLEX;
    message.header.msgh_size = Message::SENT_BYTES;
    message.header.msgh_remote_port = service.0;
    message.body.msgh_descriptor_count = 1;
    message.task = mach_msg_port_descriptor_t::new(task.0, MACH_MSG_TYPE_COPY_SEND);
    let options = MACH_SEND_MSG | MACH_SEND_TIMEOUT;
    // SAFETY: the message is complete, and has at least the size that is given.
    let status = unsafe {
        let header = (&raw mut message).cast();
        mach_msg(header, options, Message::SENT_BYTES, 0, 0, 0, 0)
    };
    (status == KERN_SUCCESS).then_some(())
}

/// The name has the process's id and start time. One that has ended, or has begun to, has none.
fn service_name_of(pid: c_int) -> Option<String> {
    const PROC_FLAG_INEXIT: u32 = 4;
    let size = size_of::<libc::proc_bsdinfo>() as c_int;
    // SAFETY: the struct has only numbers, and the call writes no more than `size` bytes.
    let (info, written) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size);
        (info, written)
    };
    let is_running = written == size && info.pbi_flags & PROC_FLAG_INEXIT == 0;
    let seconds = info.pbi_start_tvsec;
    let microseconds = info.pbi_start_tvusec;
    is_running.then(|| format!("devprof.{pid}.{seconds}.{microseconds}"))
}

/// The kernel kills a process that tries to send an *immovable* port, as those of Apple's own programs
/// are. Where the usual port is immovable, asking for the task's port fails or gives another.
fn movable_own_task() -> Option<Port> {
    if may_be_apples_program() {
        return None;
    }
    // SAFETY: the call only reads a variable.
    let usual = unsafe { mach_task_self() };
    Port::of_own_task(TASK_KERNEL_PORT).filter(|port| port.0 == usual)
}

fn may_be_apples_program() -> bool {
    const CS_OPS_STATUS: u32 = 0;
    const CS_PLATFORM_BINARY: u32 = 0x0400_0000;
    let pid = std::process::id() as c_int;
    let mut flags = 0_u32;
    // SAFETY: the call writes no more than the size that is given.
    let status = unsafe {
        csops(
            pid,
            CS_OPS_STATUS,
            (&raw mut flags).cast(),
            size_of::<u32>(),
        )
    };
    status != 0 || flags & CS_PLATFORM_BINARY != 0
}

/// devprof's end. The service lasts until devprof ends, even if this is dropped, since [`hand_over`]
/// relies on that. So a process can create only one.
pub struct Receiver {
    port: mach_port_t,
    service_name: String,
}

impl Receiver {
    pub fn create() -> io::Result<Self> {
        let service_name = service_name_of(std::process::id() as c_int);
        let service_name = service_name.ok_or_else(io::Error::last_os_error)?;
        let c_name = CString::new(&*service_name)?;
        let bootstrap = Port::of_own_task(TASK_BOOTSTRAP_PORT);
        let bootstrap = bootstrap.ok_or(io::Error::other("launchd cannot be reached"))?;
        let mut port = MACH_PORT_NULL;
        // SAFETY: the service's name is a C string, and the call only writes to `port`.
        let status = unsafe { bootstrap_check_in(bootstrap.0, c_name.as_ptr(), &mut port) };
        if status != KERN_SUCCESS {
            let cause = format!("launchd refused a service, with error {status}");
            return Err(io::Error::other(cause));
        }
        // By default only five messages can queue, and a launcher starts more processes at once.
        let mut limit = MACH_PORT_QLIMIT_MAX;
        // SAFETY: this flavor's struct is that one number.
        unsafe {
            let limits = (&raw mut limit).cast();
            mach_port_set_attributes(mach_task_self(), port, MACH_PORT_LIMITS_INFO, limits, 1);
        }
        Ok(Self { port, service_name })
    }

    /// The value for [`VARIABLE`].
    pub fn service_name(&self) -> &str {
        &self.service_name
    }

    /// Returns the next task that has come, with its process's id. It does not wait for one.
    pub fn take(&self) -> Option<(u32, Port)> {
        loop {
            let mut message = self.receive()?;
            if !message.has_one_port() {
                // SAFETY: the message was received whole, and this releases what it brought.
                unsafe { mach_msg_destroy((&raw mut message).cast()) };
                continue;
            }
            let task = Port(message.task.name);
            if let Some(pid) = task.pid() {
                return Some((pid, task));
            }
        }
    }

    fn receive(&self) -> Option<Message> {
        let mut message = Message::empty();
        let options = MACH_RCV_MSG | MACH_RCV_TIMEOUT;
        let size = size_of::<Message>() as u32;
        // SAFETY: the call writes no more than `size` bytes.
        let status =
            unsafe { mach_msg((&raw mut message).cast(), options, 0, size, self.port, 0, 0) };
        (status == KERN_SUCCESS).then_some(message)
    }
}
