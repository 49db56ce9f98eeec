// Starts `quern lsp` for the Quern files that are open.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const settings = workspace.getConfiguration("quern");
  const include = settings.get("include").flatMap((folder) => ["-I", folder]);
  client = new LanguageClient(
    "quern",
    "Quern",
    { command: settings.get("path"), args: ["lsp", ...include] },
    {
      documentSelector: [{ language: "quern" }],
      synchronize: { fileEvents: workspace.createFileSystemWatcher("**/*.qn") },
    },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
