//! A registry's `url`, as each kind's users write it.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;
use weir_model::{Error, Result};

use super::{Login, RegistryKind};
use crate::Secret;

impl RegistryKind {
    /// Its usual port and path, and a URL to show.
    fn conventions(self) -> (u16, &'static str, &'static str) {
        match self {
            Self::Nacos => (8848, "/nacos", "http://user:${PASSWORD}@host:8848"),
            Self::ZooKeeper => (2181, "", "host1:2181,host2:2181"),
            Self::Eureka => (8761, "/eureka", "http://host:8761/eureka"),
            Self::Consul => (8500, "", "http://host:8500"),
        }
    }
}

/// A login, a path or a query on any server of the list is for them all.
pub(super) fn servers(kind: RegistryKind, text: &str) -> Result<(Vec<Url>, Option<Login>)> {
    let (port, usual_path, example) = kind.conventions();
    let refuse = |cause: &dyn fmt::Display| {
        Error::invalid(format!("the URL cannot be used: {cause}"))
            .help(format!("write it like `{example}`; a variable's value is escaped for you"))
    };
    let (mut servers, mut scheme) = (Vec::new(), String::new());
    for server in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let (given, rest) = server.split_once("://").unwrap_or((&scheme, server));
        scheme = given.to_lowercase();
        let has_tls = matches!(kind, RegistryKind::Eureka | RegistryKind::Consul);
        let (web, port) = match &*scheme {
            "https" if !has_tls => return Err(refuse(&format_args!("weir has no TLS for {kind}"))),
            "http" if !has_tls => ("http", Some(port)),
            "http" | "https" => (&*scheme, None),
            other if ["", "zk", &kind.to_string()].contains(&other) => ("http", Some(port)),
            _ => return Err(refuse(&"it has another kind of server's scheme")),
        };
        let mut url = Url::parse(&format!("{web}://{rest}")).map_err(|error| refuse(&error))?;
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(refuse(&"it holds a `/`, `?` or `#` that is not escaped"));
        }
        let says_80 = rest.split(['/', '?']).next().is_some_and(|it| it.ends_with(":80"));
        if url.port().is_none() && !says_80 {
            _ = url.set_port(port);
        }
        servers.push(url);
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = servers
        .iter()
        .find(|it| !it.username().is_empty())
        .map(|it| (decode(it.username()), Secret::new(decode(it.password().unwrap_or_default()))));
    let path = servers.iter().map(|it| it.path().trim_end_matches('/')).find(|it| !it.is_empty());
    let path = path.unwrap_or(usual_path).to_owned();
    let query = servers.iter().find_map(Url::query).map(str::to_owned);
    let is_known = |(key, _): (std::borrow::Cow<'_, str>, _)| {
        kind == RegistryKind::Consul && ["dc", "ns", "partition"].contains(&&*key)
    };
    if !servers.iter().flat_map(Url::query_pairs).all(is_known) {
        return Err(refuse(&"it has a parameter, which belongs in a key beside `url`"));
    }
    for url in &mut servers {
        _ = (url.set_username(""), url.set_password(None));
        url.set_path(&path);
        url.set_query(query.as_deref());
    }
    if servers.is_empty() { Err(refuse(&"it is empty")) } else { Ok((servers, login)) }
}

#[cfg(test)]
mod tests {
    use super::{RegistryKind::*, *};

    #[test]
    fn servers_are_read_as_each_registrys_users_write_them() {
        for (kind, text, wanted) in [
            (Nacos, "a", "http://a:8848/nacos"),
            (Nacos, "NACOS://u:p%40@a:80, b:1/", "http://a/nacos http://b:1/nacos"),
            (ZooKeeper, "a:1,[::1]/app", "http://a:1/app http://[::1]:2181/app"),
            (Eureka, "https://a/eureka/v2/,b:2", "https://a/eureka/v2 https://b:2/eureka/v2"),
            (Consul, "a?dc=eu", "http://a:8500/?dc=eu"),
        ] {
            let (servers, login) = servers(kind, text).unwrap();
            assert_eq!(Vec::from_iter(servers.iter().map(Url::as_str)).join(" "), wanted);
            assert_eq!(login, text.contains('@').then(|| ("u".into(), Secret::new("p@"))));
        }
        for text in ["", "mysql://a", "https://a", "u:1/p@a", "a?namespace=dev"] {
            assert!(servers(Nacos, text).is_err(), "{text}");
        }
    }
}
