export const SERVER_ROLES = ["collector", "sink", "api", "jobs"] as const;
export type ServerRole = (typeof SERVER_ROLES)[number];
