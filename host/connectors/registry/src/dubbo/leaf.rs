//! A provider's URL, as the name of its node in ZooKeeper.

use percent_encoding::percent_decode_str;
use url::form_urlencoded::byte_serialize;

use crate::{
    instance::{Instance, Metadata, Service, WEIGHT},
    protocol::{Entry, Refusal},
};

const DEFAULT_WEIGHT: f64 = 100.0;
/// Metadata that stands for the parts of a URL other than its parameters.
const PROTOCOL: &str = "protocol";
const PATH: &str = "path";
const CATEGORY: &str = "category";

/// As Java's `URLEncoder` does.
pub(crate) fn escape(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

pub(crate) fn unescape(text: &str) -> Option<String> {
    percent_decode_str(&text.replace('+', " ")).decode_utf8().ok().map(Into::into)
}

/// `interface` is that of the leaf's directory, which is where consumers look for it.
pub(crate) fn parse(interface: &str, leaf: String) -> Result<Entry, String> {
    let Some((ip, port, metadata)) = split(&leaf) else {
        // What follows may hold a token or a password.
        let start = String::from_iter(leaf.chars().take_while(|c| !"%:?@".contains(*c)).take(40));
        return Err(format!("a node whose name starts {start:?} is not a provider's URL"));
    };
    let get = |key: &str| {
        let given = |key: &str| metadata.get(key).filter(|it| !it.is_empty());
        given(key).or(given(&format!("default.{key}"))).map_or("", String::as_str)
    };
    let name = format!("{}{}:{}", super::prefix(interface), get("version"), get("group"));
    let weight =
        get(WEIGHT).parse().ok().filter(|it: &f64| it.is_finite()).unwrap_or(DEFAULT_WEIGHT);
    let enabled = get("enabled") != "false" && get("disabled") != "true";
    let (ephemeral, time) = (get("dynamic") != "false", get("timestamp").parse().unwrap_or(0));
    let service = Service::named(name.replace('$', "___"));
    let instance =
        Instance { weight, enabled, ephemeral, ..Instance::new(service, ip, port, metadata) };
    Ok(Entry { instance, id: leaf, time })
}

/// A consumer's leaf has no port.
pub(crate) fn host(leaf: &str) -> Option<String> {
    let url = unescape(leaf)?;
    url.split_once("://")?.1.split(['/', '?']).next()?.rsplit('@').next().map(str::to_owned)
}

fn split(leaf: &str) -> Option<(String, u16, Metadata)> {
    let url = unescape(leaf)?;
    let (place, query) = url.split_once('?').unwrap_or((&url, ""));
    let (protocol, place) = place.split_once("://")?;
    let (address, path) = place.split_once('/').unwrap_or((place, ""));
    let (ip, port) =
        address.rsplit_once(':').filter(|(ip, _)| !ip.is_empty() && !ip.contains('@'))?;
    let pairs = query
        .split('&')
        .filter(|it| !it.is_empty())
        .map(|it| it.split_once('=').unwrap_or((it, it)));
    let pairs = pairs.chain([(PROTOCOL, protocol), (PATH, path), (CATEGORY, "providers")]);
    let metadata = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    Some((ip.to_owned(), port.parse().ok()?, metadata))
}

/// The weight that Dubbo goes by is the one in the metadata, so the instance's own is not written.
pub(crate) fn print(interface: &str, instance: &Instance) -> Result<String, Refusal> {
    let (Instance { ip, port, .. }, mut metadata) = (instance, instance.metadata.clone());
    let [protocol, path, _] = [PROTOCOL, PATH, CATEGORY].map(|key| metadata.remove(key));
    let (protocol, path) = (protocol.unwrap_or("dubbo".into()), path.unwrap_or(interface.into()));
    let cuts = |(key, value): &(&String, &String)| key.contains(['&', '=']) || value.contains('&');
    if let Some((key, _)) = metadata.iter().find(cuts) {
        return Err(format!("its metadata has an `&` in {key:?}, which a Dubbo URL cannot hold"));
    }
    if protocol.contains([':', '/', '?']) || ip.contains(['/', '?', '@']) || path.contains('?') {
        return Err("its protocol, address or path cannot be in a Dubbo URL".to_owned());
    }
    let query =
        Vec::from_iter(metadata.iter().map(|(key, value)| format!("{key}={value}"))).join("&");
    Ok(escape(&format!("{protocol}://{ip}:{port}/{path}?{query}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Instance {
        parse("a.B$C", escape(url)).unwrap().instance
    }

    #[test]
    fn a_name_keeps_its_empty_parts() {
        for (query, name, weight) in [
            ("", "providers:a.B___C::", 100.0),
            ("version=1&weight=0", "providers:a.B___C:1:", 0.0),
            ("group=g", "providers:a.B___C::g", 100.0),
            ("default.group=g&default.version=2&default.weight=40", "providers:a.B___C:2:g", 40.0),
        ] {
            let instance = read(&format!("dubbo://h:1/p?{query}"));
            assert_eq!((&*instance.service.name, instance.weight), (name, weight));
        }
    }

    #[test]
    fn the_port_follows_the_last_colon() {
        for ip in ["2001:db8:0:0:0:0:0:20", "[2001:db8::21]"] {
            let instance = read(&format!("tri://{ip}:50051/p?a=b"));
            assert_eq!((&*instance.ip, instance.port), (ip, 50051));
        }
    }

    #[test]
    fn a_fault_shows_no_secret() {
        let fault = parse("a", escape("dubbo://user:hunter2@h/p?token=hunter2")).err().unwrap();
        assert!(!fault.contains("hunter2"), "{fault}");
    }

    #[test]
    fn fuzz_a_url_is_refused_or_means_the_same_once_printed() {
        let urls = [
            "dubbo://10.0.0.1:20880/a.B?version=1&default.group=g&weight=1.5&timestamp=17&anyhost",
            "tri://[2001:db8::21]:50051/x/é?disabled=true&dynamic=false&methods=a,b&k=%2C +",
        ];
        let seeds = urls.map(escape);
        assert!(seeds.iter().all(|it| parse("a.B", it.clone()).is_ok()));
        let words = ["%3A", "%2F", "%3F", "%26", "%3D", "%40", "%", "%FF", "path", "NaN", "65536"];
        weir_fuzz::fuzz(&seeds, &words, |input| {
            let leaf = String::from_utf8_lossy(input).into_owned();
            let host = host(&leaf);
            let Ok(Entry { instance, .. }) = parse("a.B", leaf) else {
                return format!("refused {}", host.is_some());
            };
            let Ok(printed) = print("a.B", &instance) else { return "unprintable".into() };
            assert_eq!(parse("a.B", printed).unwrap().instance, instance);
            format!("{} {}", instance.enabled, instance.ephemeral)
        });
    }

    #[test]
    fn a_url_comes_back_as_it_was() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let pieces = ["%", "%2C", "%25", "+", " ", "=", "é", "~", "*", "/", "?", ":", "a"];
            let mut value =
                || String::from_iter((0..rng.usize(..6)).map(|_| *rng.choice(&pieces).unwrap()));
            let leaf = escape(&format!("dubbo://h:1/x/y?a={}&b={}", value(), value()));
            assert!(!leaf.contains(['/', '~', ' ']), "seed {seed}");
            let instance = parse("a", leaf.clone()).unwrap().instance;
            assert_eq!(print("a", &instance), Ok(leaf), "seed {seed}");
        }
    }
}
