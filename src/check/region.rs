//! Which constructs may stand where, also when a helper brings them; and that no helper recurses.

use std::mem;

use super::Checked;
use super::body::Body;
use super::program::Program;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Function, FunctionId};

/// Who runs the code being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    /// The compiler.
    Constant,
    /// A kernel's body, or a stage loop there.
    Stages,
    /// Within a statement between stages.
    Serial,
    Forall {
        /// Whether it, or one that may be around it, has `#[allow(race)]`.
        may_race: bool,
    },
    Map,
    Launch {
        has_groups: bool,
    },
    /// Whoever calls it.
    Helper(FunctionId),
}

/// What a construct needs of its region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    WorkItems,
    Groups,
    /// An inner `forall` needs an outer one.
    Forall,
}

/// What each helper needs, and who calls it.
#[derive(Default)]
pub struct Calls {
    /// Indexed by helper.
    helpers: Vec<Callee>,
    /// The calls that stand in a region of their own, rather than in that of a helper's caller.
    placed: Vec<(Region, FunctionId, Span)>,
    /// The helper being checked.
    pub current: Option<FunctionId>,
}

#[derive(Default)]
struct Callee {
    needs: Vec<Use>,
    /// Each call in it, and whether that stands in its own region.
    calls: Vec<(FunctionId, Span, bool)>,
}

#[derive(Clone)]
struct Use {
    need: Need,
    what: String,
    span: Span,
}

impl Calls {
    pub fn begin(&mut self, helper: FunctionId) {
        self.helpers.push(Callee::default());
        self.current = Some(helper);
    }

    pub fn record(&mut self, region: Region, callee: FunctionId, span: Span) {
        let inherits = matches!(region, Region::Helper(_));
        if let Some(caller) = self.current {
            self.helpers[caller.0].calls.push((callee, span, inherits));
        }
        if !inherits {
            self.placed.push((region, callee, span));
        }
    }
}

impl Callee {
    fn add(&mut self, new: Use) {
        if self.needs.iter().all(|known| known.need != new.need) {
            self.needs.push(new);
        }
    }
}

impl Region {
    /// Whether several work-items may be using one element.
    pub fn shares_elements(self) -> bool {
        matches!(self, Self::Launch { .. } | Self::Helper(_) | Self::Forall { may_race: true })
    }

    /// The error for a use that this region cannot serve, still without labels.
    fn refusal(self, Use { need, what, .. }: &Use) -> Option<Diagnostic> {
        let (place, hint) = match (self, need) {
            (Self::Launch { has_groups: true }, Need::Groups)
            | (Self::Launch { .. }, Need::WorkItems)
            | (Self::Forall { .. } | Self::Map, Need::Forall)
            | (Self::Helper(_), _) => return None,
            (Self::Launch { .. }, Need::Groups) => (
                "in a `launch` without `local(…)`",
                "give the launch a work-group size: `local(64)`",
            ),
            (Self::Launch { .. }, Need::Forall) => ("in a `launch`", "use `for`"),
            (Self::Forall { .. }, _) => {
                ("in a `forall`", "use the loop's variables, or `launch` for explicit work-items")
            }
            (Self::Map, _) => {
                ("in a `map`", "trailing parameters `x`, `y` and `z` give the position")
            }
            (_, Need::Forall) => (
                "here",
                "a `forall` stands directly in a kernel, in a stage loop, or within another `forall`",
            ),
            _ => ("outside a `launch`", "put it in `launch global(…) local(…) { … }`"),
        };
        Some(Diagnostic::new(Code::Misplaced, format!("{what} cannot be used {place}")).hint(hint))
    }
}

impl Body<'_, '_> {
    pub fn need(&mut self, need: Need, what: impl Into<String>, span: Span) -> Checked<()> {
        let used = Use { need, what: what.into(), span };
        if let Some(error) = self.region.refusal(&used) {
            return Err(self.report(error.label(span, "not allowed here")));
        }
        if let Region::Helper(helper) = self.region {
            self.program.calls.helpers[helper.0].add(used);
        }
        Ok(())
    }

    pub fn within<T>(&mut self, region: Region, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.region, region);
        let result = check(self);
        self.region = outer;
        result
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    New,
    Open,
    Done,
}

impl Program<'_> {
    pub fn check_calls(&mut self, helpers: &[Function]) {
        let mut calls = mem::take(&mut self.calls);
        let mut visits = vec![Visit::New; helpers.len()];
        for root in 0..helpers.len() {
            // Each open helper, with how many of its calls are finished.
            let mut path = vec![(root, 0)];
            while let Some(&(caller, finished)) =
                path.last().filter(|_| visits[root] != Visit::Done)
            {
                visits[caller] = Visit::Open;
                let Some(&(FunctionId(callee), span, inherits)) =
                    calls.helpers[caller].calls.get(finished)
                else {
                    visits[caller] = Visit::Done;
                    path.pop();
                    continue;
                };
                match visits[callee] {
                    Visit::New => {
                        path.push((callee, 0));
                        continue;
                    }
                    Visit::Open if !self.is_silent() => {
                        let cycle =
                            path.iter().map(|open| open.0).skip_while(|&open| open != callee);
                        self.report(recursion(helpers, cycle, callee, span));
                    }
                    Visit::Done if inherits => {
                        let needs = calls.helpers[callee].needs.clone();
                        needs.into_iter().for_each(|need| calls.helpers[caller].add(need));
                    }
                    Visit::Open | Visit::Done => {}
                }
                *path.last_mut().expect("the caller is open") = (caller, finished + 1);
            }
        }
        for (region, FunctionId(callee), span) in calls.placed {
            let needs = calls.helpers[callee].needs.iter();
            if let Some((error, used)) =
                needs.filter_map(|used| Some((region.refusal(used)?, used))).next()
            {
                let label = format!("`{}` is called here", helpers[callee].name);
                self.report(error.label(span, label).label(used.span, "and leads to this"));
            }
        }
    }
}

fn recursion(
    helpers: &[Function],
    cycle: impl Iterator<Item = usize>,
    callee: usize,
    span: Span,
) -> Diagnostic {
    let names = itertools::join(cycle.chain([callee]).map(|id| &helpers[id].name), " → ");
    Diagnostic::new(Code::Cycle, format!("`{}` calls itself", helpers[callee].name))
        .label(span, "recursion is not allowed")
        .note(names)
        .hint("OpenCL devices have no call stack: use a loop")
}
