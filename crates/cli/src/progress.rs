//! Progress through the parts of a run: a bar on a terminal, and elsewhere a few plain lines.

use std::io::{self, IsTerminal, Write};

use crate::output;

/// Fewer parts than this are not worth lines in a log.
const LOGGED_FROM: usize = 16;
const BAR_WIDTH: usize = 30;

pub(crate) struct Progress {
    done: usize,
    all: usize,
    has_bar: bool,
}

impl Progress {
    pub(crate) fn new(all: usize) -> Self {
        let progress = Self { done: 0, all, has_bar: all > 2 && io::stderr().is_terminal() };
        progress.draw();
        progress
    }

    pub(crate) fn advance(&mut self) {
        self.done += 1;
        self.draw();
        if !self.has_bar
            && self.all >= LOGGED_FROM
            && self.done * 4 / self.all > (self.done - 1) * 4 / self.all
        {
            output::say(&format!("read {} of {}", self.done, self.all));
        }
    }

    fn line(&self) -> String {
        let filled = "#".repeat(self.done * BAR_WIDTH / self.all.max(1));
        format!("devprof: [{filled:<BAR_WIDTH$}] read {} of {}", self.done, self.all)
    }

    fn draw(&self) {
        if self.has_bar {
            let _ = write!(io::stderr(), "\r{}", self.line());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.has_bar {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(self.line().len()));
        }
    }
}
