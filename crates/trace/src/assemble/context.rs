//! Resolves the ids in one stream's events to the names, devices and queues of the trace.

use devprof_record::read;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::declarations::Declarations;
use super::details::NO_DETAILS;
use super::windows::Stretches;
use crate::{Details, DetailsId, Kind, NameId, vocabulary};

/// A record with this site holds its own name.
const NO_SITE: u32 = 0;
/// This stands for the name of a site whose declaration was lost.
pub(super) const LOST_NAME: &str = "(name lost)";

/// A span's name and details.
#[derive(Clone, Copy)]
pub(super) struct Description {
    pub(super) name: NameId,
    pub(super) details: DetailsId,
}

pub(super) struct StreamContext<'a> {
    pub(super) builder: &'a mut Builder,
    pub(super) declarations: Declarations,
    pub(super) process: u32,
    /// Whether the stream's process is still alive.
    pub(super) is_running: bool,
    /// An event is kept if it starts in one of these.
    pub(super) kept: Stretches,
    sites: FxHashMap<u32, Description>,
    /// A queue or a device joins the trace only once an event uses it.
    track_of_queue_id: FxHashMap<u32, u32>,
    device_of_id: FxHashMap<u32, u32>,
}

impl<'a> StreamContext<'a> {
    pub(super) fn new(
        builder: &'a mut Builder,
        mut declarations: Declarations,
        process: u32,
        stream: &read::Stream,
    ) -> Self {
        let mut sites = FxHashMap::default();
        for (id, site) in declarations.sites.drain(..) {
            let name = builder.trace.names.intern(&site.name);
            let details = builder.decode_details(&site.encoded_details);
            sites.insert(id, Description { name, details });
        }
        Self {
            kept: builder.windows.of(stream.pid),
            is_running: stream.running,
            builder,
            declarations,
            process,
            sites,
            track_of_queue_id: FxHashMap::default(),
            device_of_id: FxHashMap::default(),
        }
    }

    #[inline]
    pub(super) fn site(&self, id: u32) -> Option<Description> {
        self.sites.get(&id).copied()
    }

    /// A span has the name of its site, and that site's details unless it has its own.
    #[inline]
    pub(super) fn describe(
        &mut self,
        site: u32,
        own_name: &str,
        details: DetailsId,
    ) -> Description {
        match self.site(site) {
            Some(site) if details == NO_DETAILS => site,
            Some(site) => Description { details, ..site },
            None => {
                let name = if site == NO_SITE { own_name } else { LOST_NAME };
                let name = self.builder.trace.names.intern(name);
                Description { name, details }
            }
        }
    }

    /// PyTorch's `emit_nvtx` writes an op and its shapes into the text of a range.
    pub(super) fn describe_nvtx_range(
        &mut self,
        text: &str,
        mut details: DetailsId,
    ) -> (Kind, Description) {
        let builder = &mut *self.builder;
        let (kind, name, from_text) = vocabulary::nvtx_range(&mut builder.trace.names, text);
        if !from_text.tensors.is_empty() {
            let with_tensors = Details {
                tensors: from_text.tensors,
                ..builder.trace.details[details as usize].clone()
            };
            details = builder
                .details
                .add_derived(&mut builder.trace, with_tensors);
        }
        let name = builder.trace.names.intern(name);
        (kind, Description { name, details })
    }

    /// Returns a queue's track.
    #[inline]
    pub(super) fn queue(&mut self, id: u32) -> u32 {
        match self.track_of_queue_id.get(&id) {
            Some(&track) => track,
            None => self.add_queue(id),
        }
    }

    fn add_queue(&mut self, id: u32) -> u32 {
        let queue = self.declarations.queues.remove(&id).unwrap_or_default();
        let number = self.declarations.queue_numbers.remove(&id);
        let device = self.device(queue.device_id);
        let track = self
            .builder
            .add_queue(self.process, device, number, &queue.name);
        self.track_of_queue_id.insert(id, track);
        track
    }

    pub(super) fn device(&mut self, id: u32) -> u32 {
        *self.device_of_id.entry(id).or_insert_with(|| {
            let device = self.declarations.devices.remove(&id).unwrap_or_default();
            let row = self
                .builder
                .device(self.process, device.index, &device.name);
            if let Some(properties) = &device.properties {
                self.builder.trace.devices[row as usize].set_properties(properties);
            }
            row
        })
    }
}
