//! `launch`, which runs explicit work-items.

use super::body::Body;
use super::jump::FrameKind;
use super::region::Region;
use super::{Checked, all, counted};
use crate::diagnostic::{Code, Span};
use crate::ir::Op;
use crate::syntax::tree::{Block, Expression};

/// More than any device has, and few enough to size local memory by.
const GROUP_ITEMS: u128 = 1 << 16;

impl<'t> Body<'_, 't> {
    pub fn launch(
        &mut self,
        global: &'t [Expression],
        local: Option<&'t [Expression]>,
        block: &'t Block,
        span: Span,
    ) -> Checked<()> {
        let head = self.keyword(span);
        let global = self.among_stages("a `launch`", head).and_then(|()| {
            self.serially(|body| all(global.iter().map(|it| body.launch_size(it, "a global size"))))
        });
        let local = local
            .map(|local| all(local.iter().map(|size| self.constant_size(size, "a local size"))));
        let region = Region::Launch { has_groups: local.is_some() };
        let (body, _) = self.within(region, |body| {
            body.framed(FrameKind::Launch, head, |body| _ = body.run_block(block))
        });
        let (global, local) = (global?, local.transpose()?);
        let dimensions = counted(global.len(), "size");
        if !(1..=3).contains(&global.len()) {
            let message = "a `launch` has one to three dimensions";
            return Err(self.fail(Code::Size, message, head, format!("`global` has {dimensions}")));
        }
        if let Some(local) = &local {
            if local.len() != global.len() {
                let label = format!("`global` has {dimensions}, but `local` has {}", local.len());
                return Err(self.fail(
                    Code::Size,
                    "`global` and `local` differ in dimensions",
                    head,
                    label,
                ));
            } else if local.iter().map(|&size| u128::from(size)).product::<u128>() > GROUP_ITEMS {
                let label = format!("the limit is {GROUP_ITEMS} work-items");
                return Err(self.fail(Code::Limit, "this work-group is too large", head, label));
            }
        }
        self.at(span).run(Op::Launch { global, local, body });
        Ok(())
    }
}
