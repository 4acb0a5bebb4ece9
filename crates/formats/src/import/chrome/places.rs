//! From an event's `pid` and `tid`, which may be any number or text, to a track.

use devprof_trace::{Device, Kind, Measured, NameId, Track};
use rustc_hash::FxHashMap;

use crate::import::builder::{Builder, UNKNOWN_PROCESS};
use crate::import::vocabulary;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Number(i64),
    Text(NameId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) pid: Id,
    /// For a queue, its stream if the event names one.
    pub(super) tid: Id,
    pub(super) on: On,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum On {
    Thread,
    /// Spans that belong to no thread, and so have no launches inside them.
    Process,
    /// PyTorch gives 0 for the process of a Python thread that it knows nothing else of.
    StrayThread,
    Device(Option<u32>),
}

#[derive(Default)]
pub(super) struct Places {
    tracks: FxHashMap<Place, u32>,
    last: Option<(Place, u32)>,
    processes: FxHashMap<Id, u32>,
    devices: FxHashMap<(Id, u32), u32>,
    /// The threads that our own export split off others.
    pub(super) lanes: FxHashMap<(Id, Id), Id>,
    pub(super) process_names: FxHashMap<Id, String>,
    pub(super) thread_names: FxHashMap<(Id, Id), String>,
}

impl Places {
    pub(super) fn process(&mut self, builder: &mut Builder, pid: Id) -> u32 {
        *self.processes.entry(pid).or_insert_with(|| match pid {
            Id::Number(pid) => builder.process(pid),
            Id::Text(name) => {
                let process = builder.nameless_process();
                builder.trace.processes[process as usize].name = Some(builder.trace.names[name].into());
                process
            }
        })
    }

    /// A device has a `pid` of its own, which is usually its number.
    pub(super) fn device(&mut self, builder: &mut Builder, pid: Id, index: Option<u32>) -> u32 {
        let index = index.unwrap_or(if let Id::Number(index @ 0..256) = pid { index as u32 } else { 0 });
        *self.devices.entry((pid, index)).or_insert_with(|| {
            builder.trace.devices.push(Device { process: UNKNOWN_PROCESS, index, ..Device::default() });
            builder.trace.devices.len() as u32 - 1
        })
    }

    #[inline]
    pub(super) fn track(&mut self, builder: &mut Builder, place: Place) -> u32 {
        if let Some((_, track)) = self.last.filter(|(last, _)| *last == place) {
            return track;
        }
        let first = self.lanes.get(&(place.pid, place.tid)).filter(|_| place.on == On::Thread);
        let whole = first.map_or(place, |&tid| Place { tid, ..place });
        let track = self.tracks.get(&whole).copied().unwrap_or_else(|| self.add_track(builder, whole));
        self.last = Some((place, track));
        track
    }

    fn add_track(&mut self, builder: &mut Builder, place: Place) -> u32 {
        let (process, device) = match place.on {
            On::Thread | On::Process => (self.process(builder, place.pid), None),
            On::StrayThread => (UNKNOWN_PROCESS, None),
            On::Device(index) => (UNKNOWN_PROCESS, Some(self.device(builder, place.pid, index))),
        };
        let (number, name) = match place.tid {
            _ if place.on == On::Process => (None, Some("async".into())),
            Id::Number(number) => (Some(number), None),
            Id::Text(name) => (None, Some(builder.trace.names[name].into())),
        };
        builder.trace.tracks.push(Track { process, device, number, name });
        *self.tracks.entry(place).or_insert(builder.trace.tracks.len() as u32 - 1)
    }

    /// Names come in events of their own, anywhere in the file.
    pub(super) fn finish(self, builder: &mut Builder) {
        for (pid, &process) in &self.processes {
            let name = &mut builder.trace.processes[process as usize].name;
            *name = self.process_names.get(pid).cloned().or(name.take());
        }
        let mut tracks: Vec<_> = self.tracks.iter().filter(|(place, _)| place.on != On::Process).collect();
        tracks.sort_by_key(|(_, track)| **track);
        let mut streams = Vec::new();
        for (place, &id) in tracks {
            let name = &mut builder.trace.tracks[id as usize].name;
            *name =
                self.thread_names.get(&(place.pid, place.tid)).map(|name| name.trim().into()).or(name.take());
            // XLA's JSON has no categories: a GPU is a process, whose streams hold its work.
            let gpu = self
                .process_names
                .get(&place.pid)
                .and_then(|name| name.split_once("/device:GPU:")?.1.split(' ').next()?.parse().ok());
            if let Some(index) =
                gpu.filter(|_| name.as_ref().is_some_and(|name| name.starts_with("Stream #")))
            {
                let device = builder.device(UNKNOWN_PROCESS, index);
                let track = &mut builder.trace.tracks[id as usize];
                (track.process, track.device) = (UNKNOWN_PROCESS, Some(device));
                streams.push(id);
            }
        }
        if !streams.is_empty() {
            adopt_work(builder, &streams);
        }
    }
}

/// Turns the ranges on these tracks into kernels and copies, and the ranges that launched them into calls.
fn adopt_work(builder: &mut Builder, streams: &[u32]) {
    for row in 0..builder.trace.spans.len() {
        if !streams.contains(&builder.trace.spans.track[row]) || builder.trace.spans.kind[row] != Kind::Range
        {
            continue;
        }
        let (trace, name) = (&builder.trace, builder.trace.name_of(row).to_owned());
        let is_detail = |key: NameId| ["memcpy_details", "memset_details"].contains(&&trace.names[key]);
        let text = trace
            .details_of(row)
            .attributes
            .iter()
            .find(|(key, _)| is_detail(*key))
            .map(|&(_, text)| trace.names[text].trim_matches('"'));
        let (kind, details) = crate::import::xplane::describe_work(&name, text);
        builder.trace.spans.details[row] = builder.details(details);
        builder.trace.spans.name[row] = builder.name(&vocabulary::demangled(&name));
        (builder.trace.spans.kind[row], builder.trace.spans.measured[row]) = (kind, Measured::Device);
    }
    let Builder { links: devprof_trace::Links { calls, work }, trace, .. } = builder;
    work.extend(calls.extract_if(.., |&mut (_, row)| streams.contains(&trace.spans.track[row as usize])));
    for &mut (_, row) in calls {
        trace.spans.kind[row as usize] = vocabulary::kind_of_call(trace.name_of(row as usize));
    }
}
