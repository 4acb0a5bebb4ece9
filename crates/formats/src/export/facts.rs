//! A span's details as keys and values, for a viewer to show.

use devprof_trace::{Details, Trace};
use serde_json::{Map, Value, json};

pub(super) fn facts(trace: &Trace, details: &Details) -> Map<String, Value> {
    let name = |id| &trace.names[id];
    let tensors = details.tensors.iter().map(|tensor| format!("{}{:?}", name(tensor.dtype), tensor.shape));
    let own = [
        ("bytes", json!(details.bytes)),
        ("flops", json!(details.flops)),
        ("graph", json!(details.graph.then_some(true))),
        ("direction", json!(details.direction.map(|direction| direction.name()))),
        ("blocking", json!(details.blocking)),
        ("pageable", json!(details.pageable)),
        ("path", json!(details.route.map(|route| route.name()))),
        ("collective", json!(details.collective.map(name))),
        ("group_size", json!(details.group_size)),
        ("threads", json!(details.threads)),
        ("block", json!(details.block)),
        (
            "source",
            json!(details.file.zip(details.line).map(|(file, line)| format!("{}:{line}", name(file)))),
        ),
        ("tensors", json!(tensors.reduce(|all, next| format!("{all} {next}")))),
    ];
    let others = details
        .attributes
        .iter()
        .map(|&(key, value)| (name(key), serde_json::from_str(name(value)).unwrap_or_default()));
    others
        .chain(own)
        .filter(|(_, value): &(_, Value)| !value.is_null())
        .map(|(key, value)| (key.into(), value))
        .collect()
}
