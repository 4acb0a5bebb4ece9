//! Says what accounts for a change: the device's idle time, or classes, modules and shapes.

use super::change::Change;
use super::charged::NO_MODULE;
use super::figures::Diff;
use super::run::DEVICE_TIME;
use super::verdict::Verdict;
use crate::class::Class;
use crate::intervals::sum;
use crate::labels::signed_time;

impl Diff {
    pub(super) fn explain(&self) -> Option<String> {
        let mut sentences = Vec::new();
        let mut least_ns = 0;
        if let Some(whole_ns) = self.whole_change_ns()
            && let Some(sentence) = self.change_outside_the_device(whole_ns)
        {
            sentences.push(sentence);
            // Beside such a change, a small one of the device's work explains nothing.
            least_ns = whole_ns.saturating_abs() / 10;
        }
        // One class of unknown kernels explains nothing.
        let has_classes = self
            .classes
            .iter()
            .any(|row| row.name != Class::Other.name());
        if has_classes {
            let modules = if self.has_work_changed_modules() {
                &[][..]
            } else {
                &self.modules
            };
            let tables = [
                ("By class", &self.classes[..], 3),
                ("By module", modules, 3),
                ("By shape", &self.shapes, 1),
            ];
            for (lead, rows, max_rows) in tables {
                sentences.extend(largest_changes(lead, rows, max_rows, least_ns));
            }
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// Compiling a model, or capturing it in a graph, moves work from one module's row to another's. A
    /// row then changes by far more than all classes of kernels do.
    fn has_work_changed_modules(&self) -> bool {
        let all_changes_ns =
            |rows: &[Change]| sum(rows.iter().map(|it| it.change_ns.saturating_abs()));
        let is_unnamed = |row: &Change| {
            matches!(row.verdict, Verdict::New | Verdict::Gone) || row.name == NO_MODULE
        };
        self.modules.iter().take(2).any(is_unnamed)
            && all_changes_ns(&self.modules) / 2 > all_changes_ns(&self.classes)
    }

    /// The change of the step time, or of the elapsed time, if it is beyond noise.
    fn whole_change_ns(&self) -> Option<i64> {
        let whole = self.overall.first()?;
        (!matches!(whole.verdict, Verdict::Same | Verdict::Inconclusive)).then_some(whole.change_ns)
    }

    /// Says so if the device's work accounts for less than half of the change.
    fn change_outside_the_device(&self, whole_ns: i64) -> Option<String> {
        let device = self.overall.iter().find(|row| row.name == DEVICE_TIME)?;
        let is_most = |ns: i64| ns as f64 / whole_ns as f64 >= 0.5;
        if is_most(device.change_ns) {
            return None;
        }
        let mut text = format!(
            "The device's own work changed by {}, so most of the change is in its idle time.",
            signed_time(device.change_ns)
        );
        // Of nested ranges that explain it, the shortest says most.
        let ranges = self.ranges.iter().filter(|row| is_most(row.change_ns));
        if let Some(range) = ranges.min_by_key(|row| row.before_ns.max(row.after_ns)) {
            text += &format!(
                " On the host: {} {}.",
                range.name,
                signed_time(range.change_ns)
            );
        }
        Some(text)
    }
}

/// `rows` have the largest change first. A row's change must pass both `least_ns` and a tenth of
/// all their changes.
fn largest_changes(lead: &str, rows: &[Change], max_rows: usize, least_ns: i64) -> Option<String> {
    let changed = rows.iter().filter(|row| row.verdict != Verdict::Same);
    let all_ns = sum(changed.clone().map(|row| row.change_ns.saturating_abs()));
    let least_ns = least_ns.max(all_ns / 10);
    let largest = changed.filter(|row| row.change_ns.saturating_abs() > least_ns);
    let parts = largest
        .take(max_rows)
        .map(|row| format!("{} {}", row.name, signed_time(row.change_ns)));
    let parts: Vec<String> = parts.collect();
    (!parts.is_empty()).then(|| format!("{lead}: {}.", parts.join(", ")))
}
