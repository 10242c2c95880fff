//! Databases that weir reaches by ODBC, through Debian's drivers, and that a test reads directly.

use std::{fmt, ops::Deref, sync::LazyLock};

use crate::{
    Database, MARIADB, MYSQL, POSTGRES, Project, Server, compiled, free_port, java, repository,
    server::scratch,
};

/// H2 in Oracle mode, with as much of Oracle's dictionary as weir reads.
static H2: LazyLock<Server> = LazyLock::new(|| {
    let (folder, port) = (scratch(), free_port());
    std::fs::copy(repository().join("tests/java/h2/dictionary.sql"), folder.join("dictionary.sql"))
        .unwrap();
    java::serve("postgres", folder, port, &compiled("h2", &[], "Bridge"), &[&port.to_string()])
});

/// It displays as a manifest's `loader`.
pub struct Odbc {
    database: Database,
    pub connection_string: String,
    pub dialect: &'static str,
}

impl Odbc {
    pub fn sqlite(project: &Project) -> Self {
        let database = project.sqlite();
        // So that the test's reading holds up no writer.
        database.run("PRAGMA journal_mode = WAL");
        let connection_string =
            format!("Driver=SQLite3;Database={}", project.path("target.db").display());
        Self { database, connection_string, dialect: "generic" }
    }

    pub fn postgres() -> Self {
        Self::on(&POSTGRES)
    }

    pub fn mysql() -> Self {
        Self::on(&MYSQL)
    }

    pub fn mariadb() -> Self {
        Self::on(&MARIADB)
    }

    pub fn h2() -> Self {
        let target = Self::on(&H2);
        // Otherwise the driver would add savepoints, and write an array's values into the statement.
        let connection_string = format!("{};Protocol=7.4-0;BatchSize=1", target.connection_string);
        Self { connection_string, dialect: "oracle", ..target }
    }

    /// A new, empty database.
    pub fn on(server: &Server) -> Self {
        let database = server.database();
        let driver = if database.url.starts_with("mysql") { "MariaDB" } else { "PostgreSQL" };
        let connection_string = format!(
            "Driver={{{driver} Unicode}};Server=127.0.0.1;Port={};Database={};UID=root",
            server.port,
            database.name()
        );
        Self { database, connection_string, dialect: "generic" }
    }

    /// As [`Database::with`].
    pub fn with(&self, more: &str) -> String {
        format!(
            "{{type: odbc, url: '{}', dialect: {}, {more}}}",
            self.connection_string, self.dialect
        )
    }
}

impl Deref for Odbc {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl fmt::Display for Odbc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.with(""))
    }
}
