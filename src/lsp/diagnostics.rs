//! The compiler's diagnostics in the protocol's terms.

use itertools::Itertools;
use lsp_types::{
    DiagnosticRelatedInformation, DiagnosticSeverity, DiagnosticTag, NumberOrString,
    PublishDiagnosticsParams, Uri,
};

use super::workspace::{Snapshot, Workspace};
use crate::diagnostic::{CallId, Code, Diagnostic, FileId, Span};

/// A report for each open document, each other file with a problem, and each that was `marked`.
pub fn reports(workspace: &Workspace, marked: &[Uri]) -> Vec<PublishDiagnosticsParams> {
    let empty =
        |uri: &Uri, version| PublishDiagnosticsParams::new(uri.clone(), Vec::new(), version);
    let open =
        workspace.documents.iter().map(|document| empty(&document.uri, Some(document.version)));
    let reports = open.chain(marked.iter().map(|uri| empty(uri, None)));
    let mut reports = reports.unique_by(|report| report.uri.as_str().to_owned()).collect_vec();
    for snapshot in &workspace.snapshots {
        for (span, diagnostic) in snapshot.placed_diagnostics() {
            let Some(location) = snapshot.location(span) else { continue };
            let position =
                reports.iter().position(|it| it.uri == location.uri).unwrap_or_else(|| {
                    reports.push(empty(&location.uri, None));
                    reports.len() - 1
                });
            // A file that several documents import is checked with each.
            if !reports[position].diagnostics.contains(&diagnostic) {
                reports[position].diagnostics.push(diagnostic);
            }
        }
    }
    reports
}

impl Snapshot {
    /// Each diagnostic where it points. A call or an import that brings one is marked too.
    fn placed_diagnostics(&self) -> Vec<(Span, lsp_types::Diagnostic)> {
        let placed = self.diagnostics.iter().filter_map(|it| Some((it.span()?, it)));
        let mut all =
            placed.clone().map(|(span, it)| (span, self.translate(span, it))).collect_vec();
        for (span, error) in placed.clone().filter(|(span, _)| span.file != self.root) {
            let chain = self.sources.calls.chain(span);
            if let Some((callee, call)) = chain.iter().find(|(_, call)| call.file == self.root) {
                let summary =
                    Diagnostic::new(error.code, format!("in `{callee}`: {}", error.message));
                all.push((
                    *call,
                    self.translate(*call, &summary.label(*call, "").label(span, &error.message)),
                ));
            }
        }
        for &(import, file) in self.symbols.imports.iter().filter(|(at, _)| at.file == self.root) {
            let is_brought = |span: Span| {
                span.file != self.root
                    && span.call == CallId::default()
                    && self.reaches(file, span.file)
            };
            if let Some((span, error)) =
                placed.clone().find(|(span, it)| it.is_error() && is_brought(*span))
            {
                let message = format!("in `{}`: {}", self.sources.name(span.file), error.message);
                let summary = Diagnostic::new(error.code, message)
                    .label(import, "")
                    .label(span, &error.message);
                all.push((import, self.translate(import, &summary)));
            }
        }
        all
    }

    fn reaches(&self, from: FileId, to: FileId) -> bool {
        let mut reached = vec![from];
        let mut next = 0;
        while let Some(&file) = reached.get(next) {
            for &(import, imported) in &self.symbols.imports {
                if import.file == file && !reached.contains(&imported) {
                    reached.push(imported);
                }
            }
            next += 1;
        }
        reached.contains(&to)
    }

    fn translate(&self, span: Span, diagnostic: &Diagnostic) -> lsp_types::Diagnostic {
        let Diagnostic { code, message, labels, notes } = &self.sources.with_calls(diagnostic);
        let label = labels.first().map(|(_, text)| text).filter(|text| !message.contains(*text));
        let related = labels.iter().skip(1).filter_map(|(span, text)| {
            Some(DiagnosticRelatedInformation {
                location: self.location(*span)?,
                message: text.clone(),
            })
        });
        let severity = if diagnostic.is_error() {
            DiagnosticSeverity::ERROR
        } else {
            DiagnosticSeverity::WARNING
        };
        lsp_types::Diagnostic {
            range: self.range(span),
            severity: Some(severity),
            code: Some(NumberOrString::String(code.as_str().to_owned())),
            source: Some("quern".to_owned()),
            message: [message].into_iter().chain(label).chain(notes).join("\n"),
            related_information: Some(related.collect()),
            tags: matches!(code, Code::Unused | Code::Unreachable)
                .then(|| vec![DiagnosticTag::UNNECESSARY]),
            ..lsp_types::Diagnostic::default()
        }
    }
}
