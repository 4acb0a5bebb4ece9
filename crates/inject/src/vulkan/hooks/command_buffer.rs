//! Hooks the life of command pools and command buffers, barriers, and secondary command buffers.

use std::sync::Arc;

use ash::vk;
use devprof_record::format::Kind;

use crate::locks::{read, write};
use crate::vulkan::command_buffer::CommandBuffer;
use crate::vulkan::device::Device;
use crate::vulkan::hook::Call;
use crate::vulkan::loader::array;

/// Forwards a command that may take time but is no work itself, so the next work needs a new start.
fn forward_stall(call: Call, commands: vk::CommandBuffer, forward: impl FnOnce()) {
    call.device.with_command_buffer(commands, |buffer| {
        buffer.state.recording.reusable_end = None;
    });
    forward();
}

/// `execute` makes the real call, for the secondary command buffers that it is given.
unsafe fn execute_secondaries(
    device: &Device,
    primary: vk::CommandBuffer,
    secondaries: &[vk::CommandBuffer],
    execute: impl Fn(&[vk::CommandBuffer]),
) {
    let recordings: Vec<_> = secondaries
        .iter()
        .map(|&secondary| device.finished_recording(secondary))
        .collect();
    // A command buffer that may run again must have its timestamps copied right after it.
    let is_one_by_one = recordings
        .iter()
        .flatten()
        .any(|recording| recording.may_be_overwritten());
    if !is_one_by_one {
        execute(secondaries);
    }
    for (&secondary, recording) in secondaries.iter().zip(recordings) {
        if is_one_by_one {
            execute(&[secondary]);
        }
        // SAFETY: the primary command buffer is being recorded.
        device.with_command_buffer(primary, |buffer| unsafe {
            buffer.executed(recording.as_deref());
        });
    }
}

fn add_pool(device: &Device, pool: vk::CommandPool, info: &vk::CommandPoolCreateInfo) {
    if let Some(family) = device.families.get(info.queue_family_index as usize) {
        let is_protected = info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
        write(&device.command_buffers).add_pool(pool, Arc::clone(family), is_protected);
    }
}

hooks! {
    HOOKS, |call, forward, next|

    fn vkCreateCommandPool(
        device: vk::Device, info: &vk::CommandPoolCreateInfo, allocator: usize,
        pool: *mut vk::CommandPool,
    ) -> vk::Result {
        call.forward_then(forward, || add_pool(call.device, *pool, info))
    }

    fn vkResetCommandPool(device: vk::Device, pool: vk::CommandPool, flags: u32) -> vk::Result {
        call.forward_after(forward, || read(&call.device.command_buffers).reset_pool(pool))
    }

    fn vkDestroyCommandPool(device: vk::Device, pool: vk::CommandPool, allocator: usize) {
        call.forward_after(forward, || write(&call.device.command_buffers).destroy_pool(pool));
    }

    fn vkAllocateCommandBuffers(
        device: vk::Device, info: &vk::CommandBufferAllocateInfo, buffers: *mut vk::CommandBuffer,
    ) -> vk::Result {
        call.forward_then(forward, || {
            let buffers = array(buffers, info.command_buffer_count);
            write(&call.device.command_buffers).allocate(info.command_pool, buffers);
        })
    }

    fn vkFreeCommandBuffers(
        device: vk::Device, pool: vk::CommandPool, count: u32, buffers: *const vk::CommandBuffer,
    ) {
        call.forward_after(forward, || {
            write(&call.device.command_buffers).free(pool, array(buffers, count));
        });
    }

    fn vkResetCommandBuffer(commands: vk::CommandBuffer, flags: u32) -> vk::Result {
        call.device.with_command_buffer(commands, CommandBuffer::reset);
        call.timed(Kind::Call, forward)
    }

    fn vkBeginCommandBuffer(
        commands: vk::CommandBuffer, info: &vk::CommandBufferBeginInfo,
    ) -> vk::Result {
        call.device.with_command_buffer(commands, |buffer| buffer.begin(info.flags));
        call.timed(Kind::Call, forward)
    }

    fn vkEndCommandBuffer(commands: vk::CommandBuffer) -> vk::Result {
        call.device.with_command_buffer(commands, CommandBuffer::end);
        call.timed(Kind::Call, forward)
    }

    fn vkCmdPipelineBarrier(
        commands: vk::CommandBuffer, src_stages: u32, dst_stages: u32, flags: u32,
        memory_count: u32, memory_barriers: usize, buffer_count: u32, buffer_barriers: usize,
        image_count: u32, image_barriers: usize,
    ) {
        forward_stall(call, commands, forward);
    }

    fn vkCmdPipelineBarrier2 | vkCmdPipelineBarrier2KHR(commands: vk::CommandBuffer, info: usize) {
        forward_stall(call, commands, forward);
    }

    fn vkCmdWaitEvents(
        commands: vk::CommandBuffer, count: u32, events: usize, src_stages: u32, dst_stages: u32,
        memory_count: u32, memory_barriers: usize, buffer_count: u32, buffer_barriers: usize,
        image_count: u32, image_barriers: usize,
    ) {
        forward_stall(call, commands, forward);
    }

    fn vkCmdWaitEvents2 | vkCmdWaitEvents2KHR(
        commands: vk::CommandBuffer, count: u32, events: usize, infos: usize,
    ) {
        forward_stall(call, commands, forward);
    }

    fn vkCmdCopyQueryPoolResults(
        commands: vk::CommandBuffer, pool: u64, first: u32, count: u32, buffer: u64, offset: u64,
        stride: u64, flags: u32,
    ) {
        forward_stall(call, commands, forward);
    }

    fn vkCmdExecuteCommands(
        commands: vk::CommandBuffer, count: u32, secondaries: *const vk::CommandBuffer,
    ) {
        call.timed(Kind::Call, || {
            execute_secondaries(call.device, commands, array(secondaries, count), |some| {
                next(commands, some.len() as u32, some.as_ptr());
            });
        });
    }
}
