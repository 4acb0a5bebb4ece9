//! Holds what one command buffer contains: its work and labels in order, and its timestamps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use devprof_record::format::{Details, Kind};

use super::family::{Family, Location, Readback, SLAB_LEN, Timestamps};
use super::readback;
use super::shaders::{Pipeline, WorkName};
use super::untimed::Untimed;

/// Numbers a timestamp of a [`Recording`]: its slab's index times [`SLAB_LEN`], plus its index in
/// that slab.
pub(super) type TimestampIndex = u32;

/// A dispatch, a copy or a render pass.
#[derive(Clone)]
pub(super) struct Work {
    pub(super) kind: Kind,
    pub(super) name: WorkName,
    pub(super) details: Details<64>,
    pub(super) start: Option<TimestampIndex>,
    /// A render pass that is suspended gets its end from a later [`Entry::RenderPassEnd`].
    pub(super) end: Option<TimestampIndex>,
}

#[derive(Clone)]
pub(super) enum Entry {
    Work(Work),
    BeginLabel(Arc<str>),
    EndLabel,
    /// The timestamp after a render pass that another command buffer began.
    RenderPassEnd(Option<TimestampIndex>),
}

#[derive(Default)]
pub(super) struct Recording {
    pub(super) entries: Vec<Entry>,
    pub(super) timestamps: Vec<Timestamps>,
    /// Identifies the simultaneous-use command buffers in this one, itself included. They may be
    /// running elsewhere at the same time.
    pub(super) simultaneous_ids: Vec<u64>,
    /// Whether a render pass may be suspended at the end, where no other command may follow.
    pub(super) may_end_suspended: bool,
    /// A render pass that executes this as a secondary command buffer is named after this pipeline.
    pub(super) first_graphics_pipeline: Option<Arc<Pipeline>>,
    /// Why this command buffer writes no timestamps.
    pub(super) untimed: Option<Untimed>,
    /// The timestamp after the last work, as long as nothing that takes time has followed it. It
    /// then serves as the start of the next work too.
    pub(super) reusable_end: Option<TimestampIndex>,
    is_simultaneous: bool,
    /// The index in `timestamps` of the slab that is being filled.
    current_slab: Option<usize>,
    /// The indices in `entries` of the labels that are open.
    open_labels: Vec<usize>,
}

impl Recording {
    pub(super) fn new(family: &Family, is_simultaneous: bool, is_protected: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let untimed = match family.readback {
            Readback::Impossible(reason) => Some(reason),
            _ if is_protected => Some(Untimed::ProtectedPool),
            Readback::ByHost(_) if is_simultaneous => Some(Untimed::SimultaneousUse),
            _ => None,
        };
        let mut simultaneous_ids = Vec::new();
        if is_simultaneous {
            simultaneous_ids.push(NEXT_ID.fetch_add(1, Relaxed));
        }
        Self {
            untimed,
            is_simultaneous,
            simultaneous_ids,
            ..Self::default()
        }
    }

    /// A command buffer that was begun between two windows keeps only its first work. That is enough
    /// to report a loss, should it be submitted inside a window after all.
    #[inline]
    pub(super) fn ignores_further_work(&self) -> bool {
        matches!(self.untimed, Some(Untimed::StandingBy))
            && matches!(self.entries.last(), Some(Entry::Work(_)))
    }

    /// Records a timestamp for when all earlier work is done. `commands` must be outside any render
    /// pass.
    ///
    /// Starts and ends both use the last pipeline stage, so no time is charged to two commands.
    pub(super) unsafe fn write_timestamp(
        &mut self,
        family: &Arc<Family>,
        commands: vk::CommandBuffer,
    ) -> Option<TimestampIndex> {
        self.reusable_end = None;
        if self.untimed.is_some() {
            return None;
        }
        let slab_index = self.slab_with_room(family)?;
        let Timestamps { slab, used } = &mut self.timestamps[slab_index];
        let Location::Queries { pool, first } = slab.location else {
            return None;
        };
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: the command buffer is being recorded, and no other uses these queries.
        unsafe {
            if *used == 0 && matches!(family.readback, Readback::ByQueue) {
                family
                    .api
                    .cmd_reset_query_pool(commands, pool, first, SLAB_LEN);
            }
            family
                .api
                .cmd_write_timestamp(commands, stage, pool, first + *used);
        }
        let index = slab_index as u32 * SLAB_LEN + *used;
        *used += 1;
        Some(index)
    }

    #[inline]
    fn slab_with_room(&mut self, family: &Arc<Family>) -> Option<usize> {
        if let Some(current) = self.current_slab
            && self.timestamps[current].used < SLAB_LEN
        {
            return Some(current);
        }
        let slab = Arc::new(family.lend_queries()?);
        self.current_slab = Some(self.timestamps.len());
        self.timestamps.push(Timestamps { slab, used: 0 });
        self.current_slab
    }

    /// Whether this command buffer has timestamps that another execution of it could overwrite.
    pub(super) fn may_be_overwritten(&self) -> bool {
        self.is_simultaneous && !self.timestamps.is_empty()
    }

    /// Appends the contents of a secondary command buffer that `commands` has just executed.
    pub(super) unsafe fn append_secondary(
        &mut self,
        family: &Arc<Family>,
        commands: vk::CommandBuffer,
        secondary: &Self,
    ) {
        let timestamps = if !secondary.may_be_overwritten() {
            Some(secondary.timestamps.clone())
        } else if secondary.may_end_suspended || !matches!(family.readback, Readback::ByQueue) {
            None
        } else {
            // SAFETY: a secondary command buffer with timestamps runs outside any render pass.
            unsafe { readback::copy_to_pages(family, commands, secondary.timestamps.iter()) }
        };

        let base = self.timestamps.len() as u32 * SLAB_LEN;
        let base = timestamps.is_some().then_some(base);
        let renumber = |index: Option<TimestampIndex>| Some(base? + index?);
        for entry in &secondary.entries {
            self.entries.push(match entry {
                Entry::Work(work) => Entry::Work(Work {
                    start: renumber(work.start),
                    end: renumber(work.end),
                    ..work.clone()
                }),
                Entry::RenderPassEnd(end) => Entry::RenderPassEnd(renumber(*end)),
                label => label.clone(),
            });
        }

        self.timestamps.extend(timestamps.unwrap_or_default());
        if !secondary.timestamps.is_empty() {
            self.simultaneous_ids.extend(&secondary.simultaneous_ids);
        }
        self.may_end_suspended |= secondary.may_end_suspended;
    }

    /// Whether both recordings contain the same simultaneous-use command buffer.
    pub(super) fn shares_buffer_with(&self, other: &Self) -> bool {
        let mut ids = self.simultaneous_ids.iter();
        ids.any(|id| other.simultaneous_ids.contains(id))
    }

    pub(super) fn begin_label(&mut self, text: Arc<str>) {
        self.open_labels.push(self.entries.len());
        self.entries.push(Entry::BeginLabel(text));
    }

    pub(super) fn end_label(&mut self) {
        if let Some(label_index) = self.open_labels.pop() {
            self.name_kernels_after(label_index);
        }
        self.entries.push(Entry::EndLabel);
    }

    /// Completes the recording. Labels that are still open may end in a later command buffer.
    pub(super) fn finish(mut self) -> Self {
        while let Some(label_index) = self.open_labels.pop() {
            self.name_kernels_after(label_index);
        }
        self
    }

    /// Gives a label's text to the kernels after it whose names are only guesses.
    ///
    /// If the kernels differ, each keeps its guess as a suffix so that they can be told apart.
    fn name_kernels_after(&mut self, label_index: usize) {
        let [Entry::BeginLabel(label), inside @ ..] = &mut self.entries[label_index..] else {
            return;
        };
        let mut names = Vec::new();
        for entry in inside {
            if let Entry::Work(work) = entry
                && work.kind == Kind::Kernel
            {
                names.push(&mut work.name);
            }
        }
        let are_all_same = names.windows(2).all(|pair| pair[0].text == pair[1].text);
        for name in names {
            if !name.is_guess {
                continue;
            }
            *name = if are_all_same {
                WorkName::chosen(Arc::clone(label))
            } else {
                WorkName::chosen(format!("{label}: {}", name.text))
            };
        }
    }
}
