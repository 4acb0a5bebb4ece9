/* The library that `devprof record` preloads into every process of a program.
 *
 * A preloaded library that needs a newer C library than a child has stops that child from starting. So this
 * one is linked to nothing and names no symbol version, and all that it uses is weak. It loads the recorder
 * only when ggml is first called, and where that fails it passes the calls on. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak __environ
#pragma weak __errno_location
#pragma weak dl_iterate_phdr
#pragma weak dladdr
#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym
#pragma weak syscall

/* Before glibc 2.34 the functions of dlfcn.h are in libdl, which a program may not link. These can load it. */
extern void *__libc_dlopen_mode(const char *, int) __attribute__((weak));
extern void *__libc_dlsym(void *, const char *) __attribute__((weak));
extern pid_t __waitpid(pid_t, int *, int) __attribute__((weak));

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* `prefix` is a variable's name and `=`. A program may have its own `getenv`, which is not ready before `main`. */
static const char *variable(const char *prefix) {
    for (char **entry = &__environ ? __environ : NULL; entry && *entry; entry++) {
        size_t at = 0;
        while (prefix[at] && prefix[at] == (*entry)[at]) at++;
        if (!prefix[at]) return *entry + at;
    }
    return NULL;
}

/* ---- The loader's functions ---- */

static struct {
    void *(*open)(const char *, int);
    void *(*symbol)(void *, const char *);
    int (*address)(const void *, Dl_info *);
    char *(*error)(void);
    /* It is stored last. */
    int (*close)(void *);
} dl;

/* Returns whether `dl` is filled in. */
static int find_loader(void) {
    if (LOAD(dl.close)) return 1;
    if (dlsym) {
        dl.open = dlopen;
        dl.symbol = dlsym;
        dl.address = dladdr;
        dl.error = dlerror;
        STORE(dl.close, dlsym(RTLD_NEXT, "dlclose"));
    } else if (__libc_dlopen_mode && __libc_dlsym) {
        void *libdl = __libc_dlopen_mode("libdl.so.2", RTLD_LAZY);
        if (!libdl) return 0;
        dl.open = __libc_dlsym(libdl, "dlopen");
        dl.symbol = __libc_dlsym(libdl, "dlsym");
        dl.address = __libc_dlsym(libdl, "dladdr");
        dl.error = __libc_dlsym(libdl, "dlerror");
        STORE(dl.close, __libc_dlsym(libdl, "dlclose"));
    }
    return LOAD(dl.close) != NULL;
}

/* ---- ggml ---- */

/* Each function takes at most five words. */
typedef uintptr_t word;
typedef word (*Real)(word, word, word, word, word);
typedef word (*Hook)(word, word, word, word, word, void *caller);

#define GGML_STATUS_FAILED UINT32_MAX
#define MAX_SITES 64

/* `Preloaded` in ggml/resolve.rs. */
static struct Preloaded {
    uint64_t era;
    Real (*find)(const char *name, void *caller);
    int (*close)(void *);
} preloaded;

int dlclose(void *library) {
    int result = find_loader() ? dl.close(library) : 0;
    __atomic_fetch_add(&preloaded.era, 1, __ATOMIC_RELEASE);
    return result;
}

/* From the library that is loaded from `path` or from what that links to, and never our own. */
static Real find_in(const char *path, const char *name) {
    void *library = dl.open(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void *found = dl.symbol(library, name);
    dl.close(library);
    Dl_info of_found, of_ours;
    if (!found || !dl.address(found, &of_found) || !dl.address(&preloaded, &of_ours)) return NULL;
    return of_found.dli_fbase == of_ours.dli_fbase ? NULL : (Real)found;
}

struct Nth {
    size_t to_skip;
    const char *path;
};

static int take_nth(struct dl_phdr_info *library, size_t size, void *data) {
    struct Nth *nth = data;
    (void)size;
    nth->path = library->dlpi_name;
    return nth->to_skip-- == 0;
}

/* The loader may not be called from inside its own listing, so that is made anew for each library. */
static Real find_anywhere(const char *name) {
    for (size_t index = 0;; index++) {
        struct Nth nth = {index, NULL};
        if (!dl_iterate_phdr(take_nth, &nth)) return NULL;
        Real real = find_in(nth.path, name);
        if (real) return real;
    }
}

/* The function that `caller` would have got. The loader looks among the global libraries first, and then
 * among the caller's own. One that made a tail call has left no address of its own. */
static Real find(const char *name, void *caller) {
    Real real = (Real)dl.symbol(RTLD_NEXT, name);
    Dl_info of_caller;
    if (!real && dl.address(caller, &of_caller)) real = find_in(of_caller.dli_fname, name);
    if (!real) real = find_anywhere(name);
    /* The program would take our failures for its own. */
    dl.error();
    return real;
}

/* The recorder's hook of this name, or null if the recorder does not load in this process. */
static Hook load_hook(const char *name) {
    static int has_failed;
    if (LOAD(has_failed)) return NULL;
    const char *path = variable("DEVPROF_LIBRARY=");
    void *recorder = path && *path ? dl.open(path, RTLD_NOW | RTLD_NODELETE) : NULL;
    void (*introduce)(struct Preloaded *) = recorder ? dl.symbol(recorder, "devprof_preloaded") : NULL;
    if (!introduce) {
        dl.error();
        STORE(has_failed, 1);
        return NULL;
    }
    preloaded.find = find;
    preloaded.close = dl.close;
    introduce(&preloaded);
    return (Hook)dl.symbol(recorder, name);
}

/* What is known of one function. */
struct Function {
    Hook hook;
    /* Without the recorder, the real function for each of the first places that call it. */
    unsigned sites_taken;
    struct Site {
        /* It is stored last. */
        void *caller;
        uint64_t era;
        Real real;
    } sites[MAX_SITES];
};

static Real find_and_remember(struct Function *function, const char *name, void *caller) {
    uint64_t era = LOAD(preloaded.era);
    for (struct Site *site = function->sites; site < function->sites + MAX_SITES; site++) {
        if (LOAD(site->caller) == caller && site->era == era) return site->real;
    }
    Real real = find(name, caller);
    if (LOAD(function->sites_taken) >= MAX_SITES) return real;
    unsigned index = __atomic_fetch_add(&function->sites_taken, 1, __ATOMIC_RELAXED);
    if (index < MAX_SITES) {
        function->sites[index].era = era;
        function->sites[index].real = real;
        STORE(function->sites[index].caller, caller);
    }
    return real;
}

#define GGML(name)                                                                   \
    word name(word a, word b, word c, word d, word e) {                              \
        static struct Function function;                                             \
        void *caller = __builtin_return_address(0);                                  \
        Hook hook = LOAD(function.hook);                                             \
        if (hook) return hook(a, b, c, d, e, caller);                                \
        if (!find_loader()) return GGML_STATUS_FAILED;                               \
        hook = load_hook("devprof_" #name);                                          \
        if (hook) {                                                                  \
            STORE(function.hook, hook);                                              \
            return hook(a, b, c, d, e, caller);                                      \
        }                                                                            \
        Real real = find_and_remember(&function, #name, caller);                     \
        return real ? real(a, b, c, d, e) : GGML_STATUS_FAILED;                      \
    }

/* ggml/mod.rs has the same list. */
GGML(ggml_backend_sched_graph_compute_async)
GGML(ggml_backend_sched_synchronize)
GGML(ggml_backend_graph_compute_async)
GGML(ggml_cpu_extra_compute_forward)
GGML(ggml_compute_forward_rms_norm_mul_fused)
GGML(ggml_backend_tensor_set)
GGML(ggml_backend_tensor_get)
GGML(ggml_backend_tensor_set_async)
GGML(ggml_backend_tensor_get_async)
GGML(ggml_backend_tensor_copy)

/* ---- Workers that are killed ----
 *
 * A killed process leaves the same files as one that ends by `_exit`. Only its parent learns which it was.
 * Shells wait from their signal handlers, so nothing here may take a lock. */

static pid_t (*real_waitpid)(pid_t, int *, int);
/* A copy, since some programs write their title over their environment. */
static char session[4096];

__attribute__((constructor)) static void set_up(void) {
    if (dlsym) real_waitpid = dlsym(RTLD_NEXT, "waitpid");
    const char *folder = variable("DEVPROF_SESSION=");
    for (size_t at = 0; folder && folder[at] && at + 1 < sizeof session; at++) session[at] = folder[at];
}

/* Each of these writes backwards from `end`, and returns where its text begins. */
static char *prepend_text(char *end, const char *text) {
    const char *next = text;
    while (*next) next++;
    while (next > text) *--end = *--next;
    return end;
}

static char *prepend_number(char *end, unsigned number) {
    do *--end = '0' + number % 10;
    while (number /= 10);
    return end;
}

/* Makes the empty file PID.SIGNAL.killed in the session's folder. */
static void note_kill(pid_t child, int signal_number) {
    int saved_errno = errno;
    char name[40];
    char *start = &name[sizeof name - 1];
    *start = '\0';
    start = prepend_text(start, ".killed");
    start = prepend_number(start, signal_number);
    start = prepend_text(start, ".");
    start = prepend_number(start, child);
    long folder = syscall(SYS_openat, AT_FDCWD, session, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        long file = syscall(SYS_openat, folder, start, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (file >= 0) syscall(SYS_close, file);
        syscall(SYS_close, folder);
    }
    errno = saved_errno;
}

/* The other signals are how a pool tells its workers to stop. */
static int is_kill_or_crash(int number) {
    return number == SIGKILL || number == SIGSEGV || number == SIGBUS || number == SIGABRT ||
           number == SIGILL || number == SIGFPE;
}

pid_t waitpid(pid_t wanted, int *status, int options) {
    pid_t (*real)(pid_t, int *, int) = real_waitpid ? real_waitpid : __waitpid;
    int own_status;
    if (!status) status = &own_status;
    pid_t child = real ? real(wanted, status, options) : syscall(SYS_wait4, wanted, status, options, NULL);
    if (child > 0 && session[0] && WIFSIGNALED(*status) && is_kill_or_crash(WTERMSIG(*status))) {
        note_kill(child, WTERMSIG(*status));
    }
    return child;
}
