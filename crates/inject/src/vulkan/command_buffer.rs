//! Tracks the program's command pools and command buffers, and their state while they are recorded.

use std::sync::{Arc, Mutex};

use ash::vk;
use devprof_record::format::{Details, Kind};
use rustc_hash::FxHashSet;

use super::cache;
use super::family::Family;
use super::loader::id;
use super::recording::{Entry, Recording, TimestampIndex, Work};
use super::shaders::{Pipeline, WorkName};
use super::untimed::Untimed;
use crate::handles::HandleMap;
use crate::locks::lock;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BindPoint {
    Graphics,
    Compute,
    RayTracing,
}

impl BindPoint {
    const COUNT: usize = 3;
}

pub(super) struct CommandBuffer {
    handle: vk::CommandBuffer,
    family: Arc<Family>,
    is_protected: bool,
    pub(super) state: State,
}

/// Everything that resetting a command buffer clears.
#[derive(Default)]
pub(super) struct State {
    pub(super) recording: Recording,
    /// The recording moves here at `vkEndCommandBuffer`, so that submits can share it.
    pub(super) finished: Option<Arc<Recording>>,
    pipelines: [Option<Arc<Pipeline>>; BindPoint::COUNT],
    render_pass: Option<OpenRenderPass>,
}

struct OpenRenderPass {
    /// The index of its work among the recording's entries.
    entry: usize,
    is_named: bool,
}

impl State {
    pub(super) fn pipeline(&self, point: BindPoint) -> Option<&Arc<Pipeline>> {
        self.pipelines[point as usize].as_ref()
    }

    pub(super) fn bind(&mut self, point: BindPoint, pipeline: Option<Arc<Pipeline>>) {
        if point == BindPoint::Graphics
            && let Some(pipeline) = &pipeline
        {
            self.name_render_pass(pipeline);
            let first = &mut self.recording.first_graphics_pipeline;
            first.get_or_insert_with(|| Arc::clone(pipeline));
        }
        self.pipelines[point as usize] = pipeline;
    }

    /// Names the open render pass after a pipeline, unless it has a name already.
    fn name_render_pass(&mut self, pipeline: &Pipeline) {
        if let Some(pass) = &mut self.render_pass
            && !pass.is_named
            && let Entry::Work(work) = &mut self.recording.entries[pass.entry]
        {
            work.name = WorkName::guessed(format!("render pass of {}", pipeline.name.text));
            pass.is_named = true;
        }
    }
}

impl CommandBuffer {
    pub(super) fn reset(&mut self) {
        self.state = State::default();
    }

    pub(super) fn begin(&mut self, usage: vk::CommandBufferUsageFlags) {
        let is_simultaneous = usage.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        let mut recording = Recording::new(&self.family, is_simultaneous, self.is_protected);
        // A command buffer that can be submitted again needs its timestamps for any later window.
        let runs_once = usage.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        if runs_once && devprof_record::is_between_windows() {
            recording.untimed = Some(Untimed::StandingBy);
        }
        self.state = State {
            recording,
            ..State::default()
        };
    }

    pub(super) fn end(&mut self) {
        let recording = std::mem::take(&mut self.state.recording);
        self.state.finished = Some(Arc::new(recording.finish()));
    }

    /// The command buffer must be outside any render pass.
    pub(super) unsafe fn write_timestamp(&mut self) -> Option<TimestampIndex> {
        // SAFETY: the command buffer is being recorded, outside any render pass.
        unsafe {
            self.state
                .recording
                .write_timestamp(&self.family, self.handle)
        }
    }

    /// Call this just before the render pass begins.
    pub(super) unsafe fn begin_render_pass(&mut self, debug_name: Option<WorkName>) {
        // SAFETY: the render pass has not begun.
        let start = unsafe { self.write_timestamp() };
        let entries = &mut self.state.recording.entries;
        self.state.render_pass = Some(OpenRenderPass {
            entry: entries.len(),
            is_named: debug_name.is_some(),
        });
        entries.push(Entry::Work(Work {
            kind: Kind::Kernel,
            name: debug_name.unwrap_or_else(|| WorkName::guessed("render pass")),
            details: Details::default(),
            start,
            end: None,
        }));
    }

    /// Call this just after the render pass has ended, and not if it is only suspended.
    pub(super) unsafe fn end_render_pass(&mut self) {
        // SAFETY: the render pass has ended.
        let end = unsafe { self.write_timestamp() };
        let state = &mut self.state;
        // A render pass that bound no pipeline is named after the one that was bound before it.
        if let Some(pipeline) = state.pipeline(BindPoint::Graphics).cloned() {
            state.name_render_pass(&pipeline);
        }
        if let Some(pass) = state.render_pass.take()
            && let Entry::Work(work) = &mut state.recording.entries[pass.entry]
        {
            work.end = end;
        } else {
            state.recording.entries.push(Entry::RenderPassEnd(end));
        }
    }

    /// Call this just after this command buffer has executed a secondary one.
    pub(super) unsafe fn executed(&mut self, secondary: Option<&Recording>) {
        self.state.recording.reusable_end = None;
        let Some(secondary) = secondary else {
            return;
        };
        if let Some(pipeline) = &secondary.first_graphics_pipeline {
            self.state.name_render_pass(pipeline);
        }
        let recording = &mut self.state.recording;
        // SAFETY: this command buffer is being recorded.
        unsafe { recording.append_secondary(&self.family, self.handle, secondary) };
    }
}

struct Pool {
    family: Arc<Family>,
    is_protected: bool,
    buffers: FxHashSet<usize>,
}

/// The command pools and command buffers of one device.
#[derive(Default)]
pub(super) struct CommandBuffers {
    pools: HandleMap<Pool>,
    /// Each is in an `Arc` so that its address stays the same when the map grows.
    buffers: HandleMap<Arc<Mutex<CommandBuffer>>>,
}

impl CommandBuffers {
    pub(super) fn address_of(
        &self,
        handle: vk::CommandBuffer,
    ) -> Option<*const Mutex<CommandBuffer>> {
        self.buffers.get(&id(handle)).map(Arc::as_ptr)
    }

    pub(super) fn add_pool(
        &mut self,
        pool: vk::CommandPool,
        family: Arc<Family>,
        is_protected: bool,
    ) {
        let new = Pool {
            family,
            is_protected,
            buffers: FxHashSet::default(),
        };
        self.pools.insert(id(pool), new);
    }

    pub(super) fn reset_pool(&self, pool: vk::CommandPool) {
        let Some(pool) = self.pools.get(&id(pool)) else {
            return;
        };
        for handle in &pool.buffers {
            if let Some(buffer) = self.buffers.get(handle) {
                lock(buffer).reset();
            }
        }
    }

    pub(super) fn destroy_pool(&mut self, pool: vk::CommandPool) {
        if let Some(pool) = self.pools.remove(&id(pool)) {
            for handle in pool.buffers {
                self.buffers.remove(&handle);
            }
        }
        cache::invalidate_all();
    }

    pub(super) fn allocate(&mut self, pool: vk::CommandPool, handles: &[vk::CommandBuffer]) {
        let Some(pool) = self.pools.get_mut(&id(pool)) else {
            return;
        };
        for &handle in handles {
            let buffer = CommandBuffer {
                handle,
                family: Arc::clone(&pool.family),
                is_protected: pool.is_protected,
                state: State::default(),
            };
            self.buffers
                .insert(id(handle), Arc::new(Mutex::new(buffer)));
            pool.buffers.insert(id(handle));
        }
        cache::invalidate_all();
    }

    pub(super) fn free(&mut self, pool: vk::CommandPool, handles: &[vk::CommandBuffer]) {
        for &handle in handles {
            if let Some(pool) = self.pools.get_mut(&id(pool)) {
                pool.buffers.remove(&id(handle));
            }
            self.buffers.remove(&id(handle));
        }
        cache::invalidate_all();
    }
}
