import type { AlertList } from "../../../../schemas/types/api.ts";
import type { Loading } from "../api.ts";
import type { Route } from "../route.ts";

export interface PageProps {
  route: Route;
  alerts: Loading<AlertList>;
}
