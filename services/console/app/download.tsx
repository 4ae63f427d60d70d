import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { apiUrl, NO_ANSWER, request } from "./api.ts";
import { Action, Notice } from "./ui.tsx";

function errorIn({ contentDocument }: HTMLIFrameElement): string {
  // The browser's own error page, shown when the connection fails, cannot be read by a script.
  if (!contentDocument) return NO_ANSWER;
  try {
    return JSON.parse(contentDocument.querySelector("pre")?.textContent ?? "").message ?? "";
  } catch {
    return "The server did not send the file.";
  }
}

/**
 * Has the browser stream the file to disk, since it may not fit in memory. A link would tell nothing of a failure. A
 * frame does: an attachment is saved and loads nothing, so anything that loads is an error.
 */
function save(url: string, onFailure: (message: string) => void): void {
  const frame = Object.assign(document.createElement("iframe"), { hidden: true, src: url });
  frame.addEventListener("load", () => {
    onFailure(errorIn(frame));
    frame.remove();
  });
  document.body.append(frame);
}

export function DownloadButton(params: { dataset: string; revision: number }): JSX.Element {
  const [{ isAsked, failure }, setState] = useState<{ isAsked?: boolean; failure?: string }>({});
  async function download(): Promise<string> {
    setState({});
    const { ticket } = await request("POST /v1/datasets/:dataset/revisions/:revision/tickets", { params });
    setState({ isAsked: true });
    const url = apiUrl("GET /v1/datasets/:dataset/revisions/:revision/examples", { params, query: { ticket } });
    save(url, (failure) => setState({ failure }));
    return "";
  }
  return (
    <>
      <div class="row">
        <Action run={download} primary>
          Download Parquet
        </Action>
        <span role="status" class="quiet">
          {isAsked && "It appears among your browser's downloads once the file is written."}
        </span>
      </div>
      {failure !== undefined && <Notice tone="bad">The download failed. {failure}</Notice>}
    </>
  );
}
