//! The rows of a diff that follow from what work is charged to: classes, modules and shapes.

use std::collections::{BTreeMap, BTreeSet};

use devprof_trace::{Kind, NameId, Names};

use super::table::Table;
use crate::charges::{Charge, Charges, SiteId};
use crate::class::{Class, may_be_wrapper};
use crate::view::View;

/// The row for work outside any module, so that the modules' changes add up to the whole change.
pub(super) const NO_MODULE: &str = "(no module)";

pub(super) struct ChargedRows<'a> {
    pub(super) charges: &'a Charges,
    names: Names,
    /// For each site, the rows that its work counts for.
    rows: Vec<Vec<(Table, NameId)>>,
}

impl<'a> ChargedRows<'a> {
    pub(super) fn new(view: &View, charges: &'a Charges) -> Self {
        let has_modules = charges.places.iter().any(|place| place.class.is_some());
        let mut names = Names::default();
        let mut all_rows = Vec::new();
        for site in &charges.sites {
            let mut rows = Vec::new();
            if site.kind != Kind::Copy {
                rows.push((Table::Classes, names.intern(site.class.name())));
            }
            if has_modules {
                let module = charges.module_class(site).unwrap_or(NO_MODULE);
                rows.push((Table::Modules, names.intern(module)));
            }
            if let Some(op) = charges.op_name(view, site)
                && let Some(shape) = site.shape(view)
            {
                rows.push((Table::Shapes, names.intern(&format!("{op} {shape}"))));
            }
            all_rows.push(rows);
        }
        Self {
            charges,
            names,
            rows: all_rows,
        }
    }

    /// The row of a table that a site's work counts for.
    pub(super) fn row_of(&self, site: SiteId, table: Table) -> Option<NameId> {
        let mut rows = self.rows[site as usize].iter();
        rows.find(|(of, _)| *of == table).map(|&(_, name)| name)
    }

    /// Cuts the charges into groups that each do one thing for a row of a table, such as attention
    /// with its helper kernels. A group ends where its first kernel comes again.
    pub(super) fn groups(&self, table: Table) -> impl Iterator<Item = &[Charge]> {
        let kernel_of = |charge: &Charge| self.charges.site(charge.site).work.name;
        let mut rest = self.charges.all.as_slice();
        std::iter::from_fn(move || {
            let (first, others) = rest.split_first()?;
            let row = self.row_of(first.site, table);
            let belongs = |next: &&Charge| {
                self.row_of(next.site, table) == row && kernel_of(next) != kernel_of(first)
            };
            let group;
            (group, rest) = rest.split_at(1 + others.iter().take_while(belongs).count());
            Some(group)
        })
    }

    pub(super) fn text(&self, name: NameId) -> &str {
        &self.names[name]
    }
}

/// What a kernel is for, by which it is known again under another name.
pub(super) struct Purpose {
    pub(super) class: Class,
    pub(super) op: Option<String>,
}

/// A kernel that serves several ops gets the purpose of its costliest site.
pub(super) fn purposes(view: &View, charges: &Charges) -> BTreeMap<String, Purpose> {
    let names = &view.trace.names;
    let mut sites: Vec<_> = charges
        .totals()
        .filter(|(site, _)| site.kind == Kind::Kernel)
        .collect();
    sites.sort_by_key(|(_, total)| total.ns);
    let mut purposes = BTreeMap::new();
    for (site, _) in sites {
        let op = site.op.filter(|_| site.op_has_class);
        let purpose = Purpose {
            class: site.class,
            op: op.map(|op| names[op.name].into()),
        };
        purposes.insert(names[site.work.name].into(), purpose);
    }
    purposes
}

/// Lists the ops that call those which do the work, as `linear` calls `mm`.
pub(super) fn wrappers(view: &View, charges: &Charges) -> BTreeSet<String> {
    let spans = &view.trace.spans;
    let mut is_seen = vec![false; charges.sites.len()];
    let mut names = BTreeSet::new();
    for charge in &charges.all {
        let was_seen = std::mem::replace(&mut is_seen[charge.site as usize], true);
        if was_seen || !charges.site(charge.site).op_has_class {
            continue;
        }
        let row = charge.row as usize;
        let around = view.tree.path_from(spans.launch_of(row).unwrap_or(row));
        let ops = around.filter(|&outer| spans.kind[outer] == Kind::Op);
        names.extend(ops.map(|op| view.trace.name_of(op)));
    }
    names.retain(|name| may_be_wrapper(name));
    names.into_iter().map(String::from).collect()
}
