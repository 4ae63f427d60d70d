FROM node:22.20.0-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run prepare && npm prune --omit=dev --ignore-scripts

FROM node:22.20.0-bookworm-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/bin /app/bin
COPY --from=build /app/dist /app/dist
RUN ln -s /app/bin/joinery.cjs /usr/local/bin/joinery && install -d -o node -g node /data
USER node
WORKDIR /data
VOLUME /data
EXPOSE 7340
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:7340/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["joinery"]
CMD ["serve", "--host", "0.0.0.0"]
