//! The verdict on a job that is stuck. The `hang` module works it out.

use devprof_table::{Paragraph, Table, Tone, Unit, or_unknown};
use serde::{Deserialize, Serialize};

use super::definition::{Merged, ReportTable};
pub use crate::hang::HangRow;
use crate::hang::{Rank, ranks_in_words, remarks_on_dumps, verdict};
use crate::part::Part;
use crate::section::Section;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Hang(Vec<Rank>);

impl ReportTable for Hang {
    type Rows = Option<HangRow>;
    const KEEPS_ITS_ORDER: bool = true;

    fn of(part: &Part) -> Self {
        Self(Rank::all(part.view))
    }

    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn into_rows(self, merged: &mut Merged) -> Self::Rows {
        let hang = verdict(&self.0, merged.options.stalled_ns);
        if hang.is_none() {
            merged.warnings.extend(remarks_on_dumps(&self.0));
        }
        hang
    }

    fn sections(rows: &Self::Rows) -> Vec<Section<'_>> {
        let mut section = Section::new("hang", "Hang");
        if let Some(hang) = rows {
            section.body.heading("Hang");
            let message = Paragraph::new(hang.message.as_str());
            section.body.paragraph(message.tone(Tone::Alert));
        }
        let last_seen = rows.as_ref().map_or(&[][..], |hang| &hang.last_seen);
        let table = Table::of("Last seen", last_seen)
            .computed("in", Unit::Text, |row| row.stack.first().cloned())
            .columns(&["ranks", "state", "call", "in", "there_ns"])
            .print("ranks", |row| ranks_in_words(&row.ranks))
            .print("in", |row| {
                or_unknown(row.stack.first(), |it| it.replace('`', ""))
            });
        vec![section.table(table)]
    }
}
