// Numbers each process group's collectives, so that a report can tell which rank never joined one.
//
// PyTorch's own sequence numbers cannot serve: Gloo's also count sends and receives, so they differ
// between the ranks of a healthy job.

#pragma once

#include <ATen/record_function.h>
#ifdef DEVPROF_DISTRIBUTED
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#endif

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace collectives {

constexpr int64_t NO_PEER = -1;
constexpr int64_t NO_ROOT = -1;

// Its texts are never freed.
struct Call {
    const char *group = "";
    // It is empty if the members are unknown.
    const char *members = "";
    const char *dtype = "";
    size_t rank = 0;
    size_t sequence = 0;
    int64_t peer = NO_PEER;
    int64_t root = NO_ROOT;
    size_t elements = 0;
};

struct Group {
    const char *name = "";
    const char *members = "";
    // Collectives are counted together, and sends and receives for each direction and peer.
    std::map<std::pair<bool, int64_t>, size_t> counts;
};

struct Job {
    std::mutex mutex;
    // It stays unknown if the job began before the hook did, since the counts would then be wrong.
    std::optional<size_t> rank;
    std::map<std::string, Group> groups;
    // Between the windows of a recording that stands by, calls go uncounted. They then have no numbers.
    bool sees_every_call = true;
};

// It is never destroyed, since collectives may run while the process exits.
inline Job &job() {
    static auto &job = *new Job;
    return job;
}

inline void begin_job(size_t rank) {
    std::lock_guard lock(job().mutex);
    job().rank = rank;
    job().groups.clear();
}

inline void declare_group(const char *name, const char *members) {
    std::lock_guard lock(job().mutex);
    job().groups[name] = Group{strdup(name), strdup(members), {}};
}

inline bool is_collective(const char *op) { return op[0] == 'c' && strncmp(op, "c10d::", 6) == 0; }

#ifdef DEVPROF_DISTRIBUTED

// Adds up the tensors of an argument. Returns false for those that only stand for tensors, as they
// do while a model is traced.
inline bool add_tensors(const c10::IValue &argument, Call &call) {
    if (argument.isList()) {
        for (auto &item : argument.toListRef()) {
            if (!add_tensors(item, call)) return false;
        }
    } else if (argument.isTensor() && argument.toTensor().defined()) {
        auto *impl = argument.toTensor().unsafeGetTensorImpl();
        if (impl->has_symbolic_sizes_strides() || impl->is_python_dispatch()) return false;
        if (impl->is_meta()) return false;
        call.elements += impl->numel();
        call.dtype = c10::toString(argument.toTensor().scalar_type());
    }
    return true;
}

// Returns a collective's root. It is the first integer after the process group at `position`.
inline int64_t root_of(std::string_view op, c10::ArrayRef<const c10::IValue> inputs,
                       size_t position) {
    bool has_root = op == "c10d::broadcast_" || op == "c10d::reduce_" || op == "c10d::gather_" ||
                    op == "c10d::scatter_";
    if (!has_root) return NO_ROOT;
    for (auto &argument : inputs.slice(position)) {
        if (argument.isInt()) return argument.toInt();
    }
    return NO_ROOT;
}

// Counts a call of an op of c10d, and describes it.
inline std::optional<Call> count(std::string_view op, c10::ArrayRef<const c10::IValue> inputs) {
    // The process group is the first object among the arguments, and a peer comes right after it.
    size_t position = 0;
    while (position < inputs.size() && !inputs[position].isObject()) position++;
    if (position == inputs.size()) return std::nullopt;
    // A reduce-scatter may give each rank another share, so only its inputs must agree in size.
    bool counts_inputs = position > 1 && op.find("reduce_scatter") != op.npos;
    Call call;
    if (!add_tensors(inputs[counts_inputs ? 1 : 0], call)) return std::nullopt;
    call.root = root_of(op, inputs, position);
    auto process_group = inputs[position].toCustomClass<c10d::ProcessGroup>();
    // A subclass in Python would take the GIL in a virtual call.
    const std::string &name = process_group->c10d::ProcessGroup::getGroupName();

    bool is_send = op == "c10d::send";
    if ((is_send || op == "c10d::recv_") && position + 1 < inputs.size()) {
        call.peer = inputs[position + 1].toInt();
    }
    std::lock_guard lock(job().mutex);
    if (!job().rank) return std::nullopt;
    auto [entry, is_new] = job().groups.try_emplace(name);
    Group &group = entry->second;
    if (is_new) group.name = strdup(name.c_str());
    call.group = group.name;
    call.members = group.members;
    call.rank = *job().rank;
    if (job().sees_every_call && op != "c10d::recv_any_source_") {
        call.sequence = ++group.counts[{is_send, call.peer}];
    }
    return call;
}

#else

inline std::optional<Call> count(std::string_view, c10::ArrayRef<const c10::IValue>) {
    return std::nullopt;
}

#endif

} // namespace collectives
