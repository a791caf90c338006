-- Everything that the provider's database role needs. Run it in Coder's
-- database, as the owner of Coder's tables, once Coder has migrated them:
--
--   psql "${CODER_PG_CONNECTION_URL/search_path=/options=-csearch_path%3D}" -v role=provider_coder -f grants.sql
--
-- psql refuses search_path in a URL, so that command passes it on as an option.

SELECT format('GRANT USAGE ON SCHEMA %s TO %I', relnamespace::regnamespace, :'role') FROM pg_class
WHERE oid = 'api_keys'::regclass AND NOT has_schema_privilege(:'role', relnamespace, 'USAGE') \gexec

GRANT SELECT ON schema_migrations, site_configs, organizations, custom_roles TO :"role";
GRANT SELECT, INSERT, DELETE ON api_keys TO :"role";
GRANT SELECT, INSERT ON users, organization_members TO :"role";

-- Locking a row takes UPDATE on one column.
GRANT UPDATE (updated_at) ON users TO :"role";

-- A trigger of Coder's writes here when a user is created.
GRANT INSERT ON user_status_changes TO :"role";

-- The rest is needed only for what the comment above it says.

-- Recording each mint, revocation and change of a user in Coder's audit log.
GRANT INSERT ON audit_logs TO :"role";

-- Giving a new user its Git SSH key. A System user is created without one otherwise.
GRANT INSERT ON gitsshkeys TO :"role";

-- Changing a user's roles.
GRANT UPDATE (rbac_roles) ON users TO :"role";
GRANT UPDATE (roles) ON organization_members TO :"role";

-- Taking a user out of an organization. A trigger of Coder's then takes it out of the groups.
GRANT DELETE ON organization_members, group_members TO :"role";
GRANT SELECT ON groups, group_members TO :"role";

-- In a later Coder, another trigger then deletes the user's budgets. Run this file again once the table exists.
SELECT format('GRANT SELECT, DELETE ON %s TO %I', budgets, :'role') FROM to_regclass('user_ai_budget_overrides') AS budgets
WHERE budgets IS NOT NULL \gexec
