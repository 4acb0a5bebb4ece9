//! The fallback: the host's clock, between two waits for the device.

use std::time::{Duration, Instant};

use super::{Interval, Stream, Timer};
use crate::Result;

pub(super) struct HostTimer<S> {
    pub(super) stream: S,
}

struct HostInterval<S> {
    stream: S,
    began: Instant,
    length: Duration,
}

impl<S: Stream> Timer for HostTimer<S> {
    fn start(&self) -> Result<Box<dyn Interval>> {
        self.stream.synchronize()?;
        let mut interval = Box::new(HostInterval {
            stream: self.stream.clone(),
            began: Instant::now(),
            length: Duration::ZERO,
        });
        interval.began = Instant::now();
        Ok(interval)
    }

    fn resolution(&self) -> Duration {
        crate::cpu::CLOCK_RESOLUTION
    }
}

impl<S: Stream> Interval for HostInterval<S> {
    fn stop(&mut self) -> Result<()> {
        self.stream.synchronize()?;
        self.length = self.began.elapsed();
        Ok(())
    }

    fn is_done(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn read(&mut self) -> Result<Duration> {
        Ok(self.length)
    }
}
