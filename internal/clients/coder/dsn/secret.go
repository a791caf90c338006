package dsn

// Content is a connection string, or else its parts.
type Content struct {
	String string

	Host, Port, User, Password, Database, SSLMode string
}

// FromSecretData picks a database out of a Secret's data. With a key it reads
// only that key. Otherwise it tries the keys that CloudNativePG, and Crossplane's
// providers for RDS and Cloud SQL, write.
func FromSecretData(data map[string][]byte, key string) Content {
	first := func(keys ...string) string {
		for _, k := range keys {
			if len(data[k]) > 0 {
				return string(data[k])
			}
		}
		return ""
	}
	if key != "" {
		return Content{String: first(key)}
	}
	if s := first("url", "uri"); s != "" {
		return Content{String: s}
	}
	c := Content{
		Host:     first("host", "address", "endpoint", "privateIP", "publicIP"),
		Port:     first("port"),
		User:     first("username", "user"),
		Password: first("password", "attribute.password", "attribute.root_password"),
		Database: first("dbname", "database"),
		SSLMode:  first("sslmode"),
	}
	// A Cloud SQL instance publishes the password of postgres, but not the user name.
	if c.User == "" && first("connectionName", "privateIP", "publicIP") != "" {
		c.User = "postgres"
	}
	return c
}
