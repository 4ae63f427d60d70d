import type { Project } from "../../lib/project/project.ts";
import type { Upload } from "../../lib/simulation/feed.ts";
import { receive } from "./receive.ts";

const CONCURRENT_UPLOADS = 2000;

export const bodyOf = ({ skew, events }: Upload, sentAt: number): string =>
  JSON.stringify({ sent_at: sentAt + skew, events });

/** Passes simulated uploads through the collector's checks, each as if at its time of arrival. */
export async function playBack(project: Project, uploads: readonly Upload[]): Promise<void> {
  for (let first = 0; first < uploads.length; first += CONCURRENT_UPLOADS) {
    await Promise.all(
      uploads.slice(first, first + CONCURRENT_UPLOADS).map((upload) => {
        const post = {
          body: Buffer.from(bodyOf(upload, upload.arrivesAt)),
          isNdjson: false,
          role: upload.sender,
          producer: upload.sender,
        };
        return receive({ ...project, clock: () => upload.arrivesAt }, () => false, post);
      }),
    );
  }
}
