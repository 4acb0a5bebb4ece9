// Keeps the hook's callback off while a recording stands by, and turns it on for each window.
//
// Even a callback that returns at once makes PyTorch box the inputs of every op. With none enabled,
// ops take the same path as in an unrecorded program. So a thread of our own looks at the window.

#pragma once

#include <ATen/record_function.h>
#include <pthread.h>
#include <signal.h>

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace standby {

constexpr std::chrono::milliseconds LOOK_PERIOD{25};

struct Switch {
    std::mutex mutex;
    at::CallbackHandle callback = 0;
    // This function of the injected library says whether a window is open or a graph is captured.
    bool (*wants_ops)() = nullptr;
    // How many captures of graphs are about to begin, of which the library cannot know yet.
    int holds = 0;
    bool is_on = true;
    bool is_exiting = false;
};

// It is never destroyed, since its thread may run while the process exits.
inline Switch &state() {
    static auto &state = *new Switch;
    return state;
}

// Turns the callback on or off as it is wanted now, after adding to the holds.
inline void update(int more_holds = 0) {
    Switch &it = state();
    std::lock_guard lock(it.mutex);
    it.holds += more_holds;
    if (it.is_exiting) return;
    bool is_wanted = it.holds > 0 || it.wants_ops();
    if (is_wanted == it.is_on) return;
    it.is_on = is_wanted;
    is_wanted ? at::reenableCallback(it.callback) : at::disableCallback(it.callback);
}

// A forked child must call this again. Without a thread, the callback stays on.
inline void start_thread() {
    // The program's signals must not be delivered to the thread, which inherits this mask.
    sigset_t all_signals, old_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &old_mask);
    try {
        std::thread([] {
            for (;;) {
                std::this_thread::sleep_for(LOOK_PERIOD);
                update();
            }
        }).detach();
        update();
    } catch (const std::exception &) {
        update(1);
    }
    pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
}

inline void start(at::CallbackHandle callback, bool (*wants_ops)()) {
    state().callback = callback;
    state().wants_ops = wants_ops;
    // No fork may happen while the thread holds PyTorch's lock on its callbacks.
    auto unlock = [] { state().mutex.unlock(); };
    pthread_atfork([] { state().mutex.lock(); }, unlock, unlock);
    // This runs before PyTorch's list of callbacks is destroyed.
    std::atexit([] {
        std::lock_guard lock(state().mutex);
        state().is_exiting = true;
    });
    start_thread();
}

} // namespace standby
