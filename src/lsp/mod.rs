//! The language server.
//!
//! Checking is fast enough to run afresh after each edit, so nothing here is incremental: the
//! [`Workspace`] holds the open texts, and a [`Snapshot`] of what checking found in each.

mod completion;
mod diagnostics;
mod navigation;
mod position;
mod workspace;

use std::path::PathBuf;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{
    DidChangeTextDocument, DidChangeWatchedFiles, DidCloseTextDocument, DidOpenTextDocument,
    DidSaveTextDocument, Exit, Notification as _, PublishDiagnostics,
};
use lsp_types::request::{
    Completion, DocumentSymbolRequest, Formatting, GotoDefinition, HoverRequest, References,
    Request as _, Shutdown,
};
use lsp_types::{CompletionResponse, DocumentSymbolResponse, GotoDefinitionResponse, Uri};
use serde_json::json;

use workspace::{Snapshot, Workspace};

/// Serves one client on standard input and output, until it says to exit. Imports are also
/// sought in the folders of `include`.
pub fn serve(include: Vec<PathBuf>) -> Result<(), String> {
    let (connection, threads) = Connection::stdio();
    let (id, _) = connection.initialize_start().map_err(|error| error.to_string())?;
    connection.initialize_finish(id, introduction()).map_err(|error| error.to_string())?;
    let server = Server { connection, workspace: Workspace::new(include), marked: Vec::new() };
    let was_shut_down = server.run();
    threads.join().map_err(|error| format!("cannot talk to the editor: {error}"))?;
    if was_shut_down { Ok(()) } else { Err("the editor left without a `shutdown` request".into()) }
}

fn introduction() -> serde_json::Value {
    json!({
        "serverInfo": { "name": "quern", "version": env!("CARGO_PKG_VERSION") },
        "capabilities": {
            "textDocumentSync": {
                "openClose": true,
                "change": lsp_types::TextDocumentSyncKind::FULL,
                "save": true,
            },
            "hoverProvider": true,
            "definitionProvider": true,
            "referencesProvider": true,
            "completionProvider": { "triggerCharacters": ["."] },
            "documentSymbolProvider": true,
            "documentFormattingProvider": true,
        },
    })
}

struct Server {
    connection: Connection,
    workspace: Workspace,
    /// The files in which the editor is showing diagnostics.
    marked: Vec<Uri>,
}

impl Server {
    /// Says whether the client asked to shut down before it went.
    fn run(mut self) -> bool {
        let mut is_shut_down = false;
        while let Ok(message) = self.connection.receiver.recv() {
            match message {
                Message::Request(Request { id, .. }) if is_shut_down => {
                    let code = ErrorCode::InvalidRequest as i32;
                    self.send(Response::new_err(id, code, "the server is shut down".into()));
                }
                Message::Request(request) => {
                    is_shut_down = request.method == Shutdown::METHOD;
                    self.refresh();
                    self.send(self.answer(request));
                }
                Message::Notification(notification) if notification.method == Exit::METHOD => break,
                Message::Notification(notification) => self.heed(notification),
                Message::Response(_) => {}
            }
            // Keystrokes that arrived during the last check are checked together.
            if self.connection.receiver.is_empty() {
                self.refresh();
            }
        }
        is_shut_down
    }

    fn send(&self, message: impl Into<Message>) {
        // If the editor has gone, the next receive ends the session.
        let _ = self.connection.sender.send(message.into());
    }

    fn heed(&mut self, Notification { method, params }: Notification) {
        let workspace = &mut self.workspace;
        let heeded = match method.as_str() {
            DidOpenTextDocument::METHOD => {
                serde_json::from_value(params).map(|params| workspace.open(params))
            }
            DidChangeTextDocument::METHOD => {
                serde_json::from_value(params).map(|params| workspace.change(params))
            }
            DidCloseTextDocument::METHOD => {
                serde_json::from_value(params).map(|params| workspace.close(&params))
            }
            DidSaveTextDocument::METHOD | DidChangeWatchedFiles::METHOD => {
                workspace.invalidate();
                Ok(())
            }
            _ => Ok(()),
        };
        // A notification has no reply, and editors log standard error.
        if let Err(error) = heeded {
            eprintln!("error: malformed `{method}`: {error}");
        }
    }

    fn refresh(&mut self) {
        if !self.workspace.refresh() {
            return;
        }
        let reports = diagnostics::reports(&self.workspace, &self.marked);
        let marked = reports.iter().filter(|report| !report.diagnostics.is_empty());
        self.marked = marked.map(|report| report.uri.clone()).collect();
        for report in reports {
            self.send(Notification::new(PublishDiagnostics::METHOD.to_owned(), report));
        }
    }

    fn answer(&self, request: Request) -> Response {
        let of =
            |document: &lsp_types::TextDocumentIdentifier| self.workspace.snapshot(&document.uri);
        let at = |place: &lsp_types::TextDocumentPositionParams| {
            of(&place.text_document).map(|snapshot| (snapshot, snapshot.point(place.position)))
        };
        match request.method.as_str() {
            Shutdown::METHOD => Response::new_ok(request.id, ()),
            HoverRequest::METHOD => reply::<HoverRequest>(request, |params| {
                at(&params.text_document_position_params).and_then(|(it, point)| it.hover(point))
            }),
            GotoDefinition::METHOD => reply::<GotoDefinition>(request, |params| {
                let (snapshot, point) = at(&params.text_document_position_params)?;
                snapshot.definition(point).map(GotoDefinitionResponse::Scalar)
            }),
            References::METHOD => reply::<References>(request, |params| {
                let (snapshot, point) = at(&params.text_document_position)?;
                snapshot.references(point, params.context.include_declaration)
            }),
            Completion::METHOD => reply::<Completion>(request, |params| {
                let (snapshot, point) = at(&params.text_document_position)?;
                Some(CompletionResponse::Array(snapshot.completions(point)))
            }),
            DocumentSymbolRequest::METHOD => reply::<DocumentSymbolRequest>(request, |params| {
                of(&params.text_document).map(Snapshot::outline).map(DocumentSymbolResponse::Nested)
            }),
            Formatting::METHOD => reply::<Formatting>(request, |params| {
                self.workspace.format(&params.text_document.uri)
            }),
            unknown => {
                let message = format!("`{unknown}` is not supported");
                Response::new_err(request.id, ErrorCode::MethodNotFound as i32, message)
            }
        }
    }
}

fn reply<R: lsp_types::request::Request>(
    request: Request,
    answer: impl FnOnce(R::Params) -> R::Result,
) -> Response {
    match serde_json::from_value(request.params) {
        Ok(params) => Response::new_ok(request.id, answer(params)),
        Err(error) => {
            Response::new_err(request.id, ErrorCode::InvalidParams as i32, error.to_string())
        }
    }
}
