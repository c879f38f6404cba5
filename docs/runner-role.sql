-- A role for runners: the queue's schema, and nothing of the bot's.
-- Run it with psql as the bot's own user, with RUNNER_DB_PASSWORD in the environment.
\getenv password RUNNER_DB_PASSWORD
CREATE ROLE perfbot_runner LOGIN PASSWORD :'password';
CREATE SCHEMA IF NOT EXISTS dbos;
GRANT USAGE ON SCHEMA dbos TO perfbot_runner;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA dbos TO perfbot_runner;
ALTER DEFAULT PRIVILEGES IN SCHEMA dbos GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO perfbot_runner;
