//! Writes made-up snapshots.

use serde_json::{Value, json};

/// Pickles a value in one batch for each container, as PyTorch's C++ pickler does.
pub(crate) fn pickled(value: &Value) -> Vec<u8> {
    let mut bytes = b"\x80\x02".to_vec();
    write(value, &mut bytes);
    bytes.push(b'.');
    bytes
}

fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(b'N'),
        Value::Bool(flag) => out.push(if *flag { 0x88 } else { 0x89 }),
        Value::Number(number) => {
            out.extend(b"\x8a\x08");
            out.extend(number.as_i64().unwrap().to_le_bytes());
        }
        Value::String(text) => {
            out.push(b'X');
            out.extend((text.len() as u32).to_le_bytes());
            out.extend(text.bytes());
        }
        Value::Array(items) => {
            out.extend(b"](");
            items.iter().for_each(|item| write(item, out));
            out.push(b'e');
        }
        Value::Object(entries) => {
            out.extend(b"}(");
            for (key, value) in entries {
                write(&json!(key), out);
                write(value, out);
            }
            out.push(b'u');
        }
    }
}

const SEGMENT_START: i64 = 1 << 40;

/// The history of an allocator that has one segment, and never uses an address twice.
pub(crate) struct Snapshot {
    segment_bytes: i64,
    next_address: i64,
    entries: Vec<Value>,
    blocks: Vec<Value>,
}

/// Turns `function file line, ...` into frames. The innermost comes first.
fn frames(stack: &str) -> Value {
    let frames = stack.split_terminator(", ").map(|frame| {
        let words: Vec<&str> = frame.split(' ').collect();
        json!({"name": words[0], "filename": words[1], "line": words[2].parse::<i64>().unwrap()})
    });
    frames.collect()
}

impl Snapshot {
    pub(super) fn new(segment_bytes: i64) -> Self {
        Self {
            segment_bytes,
            next_address: SEGMENT_START,
            entries: Vec::new(),
            blocks: Vec::new(),
        }
    }

    /// Trains with Python's frames alone, so that autograd's thread has none. The weights, of 4 MiB, are
    /// from before the history.
    pub(crate) fn of_training(steps: usize, leaked_bytes: i64) -> Self {
        const MIB: i64 = 1 << 20;
        let mut snapshot = Self::new(1024 * MIB);
        snapshot.allocate(4 * MIB, "");
        snapshot.entries.clear();
        for step in 0..steps {
            let activation = snapshot.allocate(9 * MIB, "forward model.py 7, main train.py 20");
            let temporary = snapshot.allocate(2 * MIB, "");
            let gradient = snapshot.allocate(4 * MIB, "");
            snapshot.free(temporary, "");
            snapshot.free(activation, "");
            if step == 0 {
                snapshot.allocate(4 * MIB, "step torch/optim/sgd.py 5, main train.py 22");
            }
            snapshot.free(
                gradient,
                "zero_grad torch/optim/optimizer.py 9, main train.py 23",
            );
            if leaked_bytes > 0 {
                snapshot.allocate(leaked_bytes, "main train.py 24");
            }
        }
        snapshot
    }

    fn add(&mut self, mut entry: Value, stack: &str) {
        entry["time_us"] = json!(1_700_000_000_000_000 + 10 * self.entries.len());
        entry["frames"] = frames(stack);
        self.entries.push(entry);
    }

    /// Returns the address.
    pub(super) fn allocate(&mut self, size: i64, stack: &str) -> i64 {
        let address = self.next_address;
        self.next_address += size;
        self.add(
            json!({"action": "alloc", "addr": address, "size": size}),
            stack,
        );
        self.blocks.push(json!({
            "address": address, "size": size, "requested_size": size, "state": "active_allocated",
            "frames": frames(stack),
        }));
        address
    }

    pub(super) fn free(&mut self, address: i64, stack: &str) {
        let index = self.blocks.iter().position(|it| it["address"] == address);
        let block = self.blocks.remove(index.unwrap());
        for action in ["free_requested", "free_completed"] {
            self.add(
                json!({"action": action, "addr": address, "size": block["size"]}),
                stack,
            );
        }
    }

    pub(crate) fn fail(&mut self, size: i64, device_free: i64) {
        let entry = json!({"action": "oom", "size": size, "device_free": device_free});
        self.add(entry, "forward model.py 8, main train.py 20");
    }

    pub(crate) fn value(&self) -> Value {
        let segment = json!({
            "device": 0, "address": SEGMENT_START, "total_size": self.segment_bytes,
            "blocks": self.blocks,
        });
        json!({"segments": [segment], "device_traces": [self.entries]})
    }
}
