import type { AlertList } from "../../../api/alerts.ts";
import type { Loading } from "../api.ts";
import type { Route } from "../route.ts";

export interface PageProps {
  route: Route;
  alerts: Loading<AlertList>;
}
