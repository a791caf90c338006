-- Everything that the provider's database role needs. Run it in Coder's
-- database, as the owner of Coder's tables, once Coder has migrated them:
--
--   psql "$CODER_PG_CONNECTION_URL" -v role=provider_coder -f grants.sql

GRANT SELECT ON schema_migrations, site_configs, organizations, custom_roles TO :"role";
GRANT SELECT, INSERT, DELETE ON api_keys TO :"role";
GRANT SELECT, INSERT ON users, organization_members TO :"role";

-- Locking a row takes UPDATE on one column. The provider updates nothing.
GRANT UPDATE (updated_at) ON users TO :"role";

-- A trigger of Coder's writes here when a user is created.
GRANT INSERT ON user_status_changes TO :"role";
