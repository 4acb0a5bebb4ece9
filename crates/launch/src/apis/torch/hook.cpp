// Records every PyTorch op, through a global RecordFunction callback.
//
// PyTorch has no stable ABI for these callbacks, so build.py compiles this file against the
// installed version. Each op is described to the injected library as a run of words, whose layout
// that library's `torch` module draws.

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <torch/csrc/profiler/orchestration/observer.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <unordered_set>

#include "collectives.h"
#include "standby.h"

// These functions of Python's stable ABI are declared here, so that its headers are not needed.
extern "C" {
void *PyGILState_GetThisThreadState(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int);
int Py_IsInitialized(void);
void *PyErr_Occurred(void);
void PyErr_Clear(void);
void *PyEval_GetFrame(void);
void *PyFrame_GetBack(void *);
void *PyFrame_GetCode(void *);
int PyFrame_GetLineNumber(void *);
void *PyObject_GetAttrString(void *, const char *);
const char *PyUnicode_AsUTF8(void *);
void Py_DecRef(void *);
}

namespace {

using Inputs = c10::ArrayRef<const c10::IValue>;
using SpanId = uint64_t;
constexpr SpanId NO_SPAN = 0;
constexpr int64_t NO_SEQUENCE = -1;

// The functions of the injected library. fast.py fills this table in the same order.
struct Recorder {
    SpanId (*begin)(bool is_range, const char *name, const size_t *words, size_t count,
                    int64_t sequence);
    void (*end)(SpanId);
    SpanId (*copy)(const char *from, const char *to, uint64_t bytes, bool blocking);
    void (*memory)(const char *device, uint64_t buffer, int64_t bytes, uint64_t reserved);
    void (*out_of_memory)(const char *device, uint64_t requested, uint64_t allocated,
                          uint64_t reserved);
};

Recorder recorder;
bool records_source_lines;
at::CallbackHandle callback;

// The number of ops that are open on this thread. It is kept only while source lines are recorded.
thread_local int op_depth;
// Each back end runs further ops inside a copy, and only the outermost stands for the copy.
thread_local bool is_inside_copy;
// A dispatch mode runs a collective again inside itself, and it must be counted once.
thread_local bool is_inside_collective;

// Returns a name such as "cuda:0". It is never freed, and a device always gets the same address, so
// two devices can be compared by their pointers.
const char *device_name(c10::Device device) {
    constexpr size_t MAX_INDICES = 129;
    static std::atomic<const char *> names[c10::COMPILE_TIME_MAX_DEVICE_TYPES][MAX_INDICES];
    if (device.is_cpu()) return "cpu";
    if (device.is_meta()) return "meta";
    device = c10::Device(device.type(), std::max<int>(device.index(), 0));
    auto &name = names[static_cast<int>(device.type())][device.index()];
    if (!name.load()) {
        const char *unset = nullptr;
        name.compare_exchange_strong(unset, strdup(device.str().c_str()));
    }
    return name.load();
}

// Returns null for a tensor whose sizes must not be asked for, since that may run Python, add a
// guard to a compiled graph, or throw.
const c10::TensorImpl *plain_tensor(const at::Tensor &tensor) {
    if (!tensor.defined()) return nullptr;
    auto *impl = tensor.unsafeGetTensorImpl();
    if (impl->has_symbolic_sizes_strides() || impl->is_nested() || impl->is_python_dispatch()) {
        return nullptr;
    }
    return impl;
}

// Whether a Python file is the user's, and not a part of Python, of a package or of devprof.
bool is_users_file(const char *file) {
    return file[0] != '<' && !strstr(file, "-packages/") && !strstr(file, "/lib/python") &&
           !strstr(file, "/libdevprof-");
}

int64_t as_integer(const c10::IValue &value) {
    return value.isBool() ? value.toBool() : value.toInt();
}

// The words that describe one op. What does not fit is left out.
class Description {
public:
    const size_t *words() const { return words_; }
    size_t count() const { return count_; }

    void add_inputs(Inputs inputs) {
        // Convolutions and attention have many arguments, which their cost depends on. The integers
        // of shorter ops are mostly indices, which would make each call's description distinct.
        constexpr size_t MANY_INPUTS = 6;
        constexpr size_t MAX_NUMBERS_POSITION = 16;
        for (size_t position = 0; position < inputs.size(); position++) {
            if (inputs[position].isTensor()) {
                add_tensor(inputs[position].toTensor());
            } else if (inputs.size() >= MANY_INPUTS && position < MAX_NUMBERS_POSITION) {
                add_numbers(position, inputs[position]);
            }
        }
    }

    // Adds the innermost Python frame that is the user's, or else the innermost of all. It must be
    // called before anything else is added.
    void add_source_line() {
        if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) return;
        int gil_state = PyGILState_Ensure();
        void *frame = PyErr_Occurred() ? nullptr : PyEval_GetFrame();
        while (frame) {
            if (consider_frame(frame)) break;
            frame = PyFrame_GetBack(frame);
            // The reference can go at once, since the thread's stack keeps the frame alive.
            Py_DecRef(frame);
        }
        PyGILState_Release(gil_state);
    }

    // It takes the place of the other items if there is no room.
    void add_collective(const collectives::Call &call) {
        constexpr size_t WORDS = 9;
        if (!has_room(WORDS)) count_ = 0;
        push(COLLECTIVE);
        for (auto *text : {call.group, call.members, call.dtype}) push(size_t(text));
        for (auto number : {call.rank, call.sequence}) push(number);
        for (auto position : {call.peer, call.root}) push(size_t(position));
        push(call.elements);
    }

private:
    enum Tag : size_t { TENSOR = 1, NUMBERS = 2, SOURCE = 3, COLLECTIVE = 5 };
    static constexpr size_t MAX_WORDS = 192;
    static constexpr size_t MAX_LIST_LENGTH = 8;

    size_t words_[MAX_WORDS];
    size_t count_ = 0;

    bool has_room(size_t more) const { return count_ + more <= MAX_WORDS; }

    void push(size_t word) { words_[count_++] = word; }

    void add_tensor(const at::Tensor &tensor) {
        constexpr size_t HEAD_WORDS = 3;
        auto *impl = plain_tensor(tensor);
        if (!impl) return;
        auto sizes = impl->sizes();
        if (!has_room(HEAD_WORDS + 2 * sizes.size())) return;
        size_t has_strides = impl->layout() == c10::kStrided;
        push(TENSOR | sizes.size() << 8 | has_strides << 16);
        push(size_t(c10::toString(tensor.scalar_type())));
        push(size_t(device_name(impl->device())));
        for (auto size : sizes) push(size);
        if (has_strides) {
            for (auto stride : impl->strides()) push(stride);
        }
    }

    // Adds an argument if it is an integer, a boolean, or a short list of those.
    void add_numbers(size_t position, const c10::IValue &argument) {
        size_t is_list = argument.isList();
        auto values = is_list ? argument.toListRef() : c10::ArrayRef<c10::IValue>(&argument, 1);
        if (values.empty() || values.size() > MAX_LIST_LENGTH) return;
        if (!has_room(1 + MAX_LIST_LENGTH)) return;
        for (auto &value : values) {
            if (!value.isInt() && !value.isBool()) return;
        }
        size_t is_boolean = values[0].isBool();
        push(NUMBERS | position << 8 | values.size() << 16 | is_list << 24 | is_boolean << 25);
        for (auto &value : values) push(as_integer(value));
    }

    // Takes a frame as the source if it is the user's or the first. Returns whether it is the
    // user's.
    bool consider_frame(void *frame) {
        // The set is never destroyed, since ops may run while the process exits. The GIL guards it.
        static auto &file_names = *new std::unordered_set<std::string>;
        void *code = PyFrame_GetCode(frame);
        void *file_object = PyObject_GetAttrString(code, "co_filename");
        const char *file = file_object ? PyUnicode_AsUTF8(file_object) : nullptr;
        if (!file) PyErr_Clear();
        bool is_users = file && is_users_file(file);
        if (is_users || (file && count_ == 0)) {
            count_ = 0;
            push(SOURCE | size_t(PyFrame_GetLineNumber(frame)) << 8);
            push(size_t(file_names.emplace(file).first->c_str()));
        }
        Py_DecRef(file_object);
        Py_DecRef(code);
        return is_users;
    }
};

// Returns the name of the device that an input is on, or null if the input is no plain tensor.
const char *device_of_input(Inputs inputs, size_t position) {
    if (position >= inputs.size() || !inputs[position].isTensor()) return nullptr;
    const at::Tensor &tensor = inputs[position].toTensor();
    return plain_tensor(tensor) ? device_name(tensor.device()) : nullptr;
}

// `position` is that of the op's argument `non_blocking`.
bool is_blocking(Inputs inputs, size_t position) {
    return position >= inputs.size() || !inputs[position].isBool() || !inputs[position].toBool();
}

uint64_t bytes_of(const at::Tensor &tensor) { return tensor.numel() * tensor.element_size(); }

// Begins a copy of the input at `source`, if that goes from one device to another.
SpanId begin_copy_of(Inputs inputs, size_t source, const char *to, bool blocking) {
    const char *from = device_of_input(inputs, source);
    if (!from || !to || from == to) return NO_SPAN;
    return recorder.copy(from, to, bytes_of(inputs[source].toTensor()), blocking);
}

// Begins one copy for all the tensors of a list that are not on the CPU already.
SpanId begin_copy_of_list(const c10::IValue &list, const char *cpu) {
    const char *from = nullptr;
    uint64_t bytes = 0;
    for (auto &item : list.toListRef()) {
        if (item.isTensor() && plain_tensor(item.toTensor()) && !item.toTensor().is_cpu()) {
            from = device_name(item.toTensor().device());
            bytes += bytes_of(item.toTensor());
        }
    }
    return from ? recorder.copy(from, cpu, bytes, true) : NO_SPAN;
}

// A quick test that rules out most ops before `begin_copy` compares whole names.
bool may_copy(const char *name) {
    constexpr size_t PREFIX_LENGTH = sizeof("aten::") - 1;
    if (strncmp(name, "aten::", PREFIX_LENGTH) != 0) return false;
    return name[PREFIX_LENGTH] == '_' || name[PREFIX_LENGTH] == 'c';
}

// Begins a copy if this op moves data between devices.
SpanId begin_copy(std::string_view name, Inputs inputs) {
    const char *cpu = device_name(c10::Device(c10::kCPU));
    // copy_(self, src, non_blocking)
    if (name == "aten::copy_") {
        return begin_copy_of(inputs, 1, device_of_input(inputs, 0), is_blocking(inputs, 2));
    }
    // _copy_from(self, dst, non_blocking)
    if (name == "aten::_copy_from" || name == "aten::_copy_from_and_resize") {
        return begin_copy_of(inputs, 0, device_of_input(inputs, 1), is_blocking(inputs, 2));
    }
    // _local_scalar_dense(self) is what `item()` calls.
    if (name == "aten::_local_scalar_dense") {
        return begin_copy_of(inputs, 0, cpu, true);
    }
    // _to_copy(self, dtype, layout, device, pin_memory, non_blocking, memory_format)
    if (name == "aten::_to_copy" && inputs.size() > 5 && inputs[3].isDevice()) {
        return begin_copy_of(inputs, 0, device_name(inputs[3].toDevice()), is_blocking(inputs, 5));
    }
    // _to_cpu(tensors) is how a CPU fallback fetches its inputs.
    if (name == "aten::_to_cpu" && !inputs.empty() && inputs[0].isList()) {
        return begin_copy_of_list(inputs[0], cpu);
    }
    return NO_SPAN;
}

bool needs_gradient(const c10::IValue &value) {
    if (value.isTensor()) return value.toTensor().defined() && value.toTensor().requires_grad();
    if (!value.isTensorList()) return false;
    auto tensors = value.toListRef();
    return std::any_of(tensors.begin(), tensors.end(), needs_gradient);
}

// Returns the number that ties a forward op to its backward op. An op that has one takes longer to
// record, so it is left out for those that need no gradient.
int64_t sequence_of(const at::RecordFunction &call, Inputs inputs) {
    if (call.seqNr() < 0) return NO_SEQUENCE;
    bool is_backward = call.scope() == at::RecordScope::BACKWARD_FUNCTION;
    bool matters = is_backward || std::any_of(inputs.begin(), inputs.end(), needs_gradient);
    return matters ? call.seqNr() : NO_SEQUENCE;
}

// What `on_start` hands to `on_end`.
struct OpenCall : at::ObserverContext {
    SpanId span = NO_SPAN;
    SpanId copy = NO_SPAN;
    bool is_op = false;
    bool is_collective = false;
};

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction &call) {
    auto open = std::make_unique<OpenCall>();
    auto inputs = call.inputs();
    const char *name = call.name();
    bool is_range = call.scope() == at::RecordScope::USER_SCOPE;
    open->is_op = call.scope() == at::RecordScope::FUNCTION && !call.isAsync();
    Description description;
    try {
        if (records_source_lines && open->is_op && op_depth == 0) description.add_source_line();
        description.add_inputs(inputs);
        if (open->is_op && collectives::is_collective(name) && !is_inside_collective) {
            if (auto collective = collectives::count(name, inputs)) {
                description.add_collective(*collective);
                open->is_collective = is_inside_collective = true;
            }
        }
        open->span = recorder.begin(is_range, name, description.words(), description.count(),
                                    sequence_of(call, inputs));
        if (open->is_op && may_copy(name) && !is_inside_copy) {
            open->copy = begin_copy(name, inputs);
            is_inside_copy = open->copy != NO_SPAN;
        }
    } catch (const std::exception &) {
        // An op whose inputs cannot be described is still recorded, by its name alone.
        if (open->span == NO_SPAN) {
            open->span = recorder.begin(is_range, name, description.words(), 0, NO_SEQUENCE);
        }
    }
    if (records_source_lines && open->is_op) op_depth++;
    return open;
}

void on_end(const at::RecordFunction &, at::ObserverContext *context) {
    auto *open = static_cast<OpenCall *>(context);
    if (!open) return;
    if (records_source_lines && open->is_op && op_depth > 0) op_depth--;
    if (open->is_collective) is_inside_collective = false;
    if (open->copy != NO_SPAN) {
        recorder.end(open->copy);
        is_inside_copy = false;
    }
    recorder.end(open->span);
}

namespace profiler = torch::profiler::impl;

// The allocators report to the thread's profiler, which PyTorch takes to be a `ProfilerStateBase`.
// This one is disabled for everything but memory.
struct MemoryProfiler : profiler::ProfilerStateBase {
    MemoryProfiler()
        : ProfilerStateBase(profiler::ProfilerConfig(profiler::ProfilerState::Disabled,
                                                     /*report_input_shapes=*/false,
                                                     /*profile_memory=*/true)) {}

    profiler::ActiveProfilerType profilerType() override {
        return profiler::ActiveProfilerType::NONE;
    }

    void reportMemoryUsage(void *address, int64_t bytes, size_t, size_t reserved,
                           c10::Device device) override {
        recorder.memory(device_name(device), uint64_t(address), bytes, reserved);
    }

    void reportOutOfMemory(int64_t requested, size_t allocated, size_t reserved,
                           c10::Device device) override {
        recorder.out_of_memory(device_name(device), requested, allocated, reserved);
    }
};

} // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED void devprof_install(const Recorder *functions, bool with_source_lines) {
    using Scope = at::RecordScope;
    recorder = *functions;
    records_source_lines = with_source_lines;
    callback = at::addGlobalCallback(at::RecordFunctionCallback(on_start, on_end)
                                         .needsInputs(true)
                                         .scopes({Scope::FUNCTION, Scope::BACKWARD_FUNCTION,
                                                  Scope::TORCHSCRIPT_FUNCTION, Scope::USER_SCOPE}));
}

EXPORTED void devprof_remove() { at::removeCallback(callback); }

EXPORTED void devprof_stand_by(bool (*wants_ops)()) {
    collectives::job().sees_every_call = false;
    standby::start(callback, wants_ops);
}

EXPORTED void devprof_stand_by_after_fork() { standby::start_thread(); }

EXPORTED void devprof_hold_callback(int more_holds) { standby::update(more_holds); }

EXPORTED void devprof_begin_job(size_t rank) { collectives::begin_job(rank); }

EXPORTED void devprof_declare_group(const char *name, const char *members) {
    collectives::declare_group(name, members);
}

// Turns the recording of this thread's allocations on or off, and returns whether that changed it.
// A thread has room for one profiler, and one that is not ours is left alone.
EXPORTED bool devprof_switch_memory(bool on) {
    using DebugInfo = c10::ThreadLocalDebugInfo;
    const auto kind = c10::DebugInfoKind::PROFILER_STATE;
    auto *current = DebugInfo::get(kind);
    try {
        if (on && !current) {
            DebugInfo::_push(kind, std::make_shared<MemoryProfiler>());
            return true;
        }
        if (!on && dynamic_cast<MemoryProfiler *>(current)) {
            DebugInfo::_pop(kind);
            return true;
        }
    } catch (const std::exception &) {
        // Something else has been pushed above ours, which then stays and costs a call for each
        // allocation.
    }
    return false;
}
