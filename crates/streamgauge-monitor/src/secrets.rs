//! Keeps secrets out of the settings that are shown. Users' own keys can be anything, so it errs
//! on the side of hiding.

use streamgauge_metrics::net::shown_url;

/// Flink's mask.
const HIDDEN: &str = "******";
const SIGNS: [&str; 13] = [
    "key",
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "auth",
    "header",
    "jaas",
    "dsn",
    "cookie",
    "private",
    "signature",
];

/// Hides each value that is, or may hold, a secret.
pub(crate) fn hide(settings: &mut [(String, String)]) {
    for (key, value) in settings {
        if names_secret(key) || holds_secret(key, value) {
            *value = HIDDEN.into();
        } else if value.starts_with("http") && value.contains("://") {
            *value = shown_url(value);
        }
    }
}

fn names_secret(name: &str) -> bool {
    let name = name.to_lowercase().replace("groupingkey", "");
    name.ends_with("sig") || SIGNS.iter().any(|sign| name.contains(sign))
}

/// A login in a URL, a pair such as `password=x` within a longer value, or a webhook, whose path
/// is often all that it takes to post there.
fn holds_secret(key: &str, value: &str) -> bool {
    let has_login = value.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
    let host = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let is_hook = host.is_some_and(|host| format!("{key} {host}").to_lowercase().contains("hook"));
    let names =
        value.split_inclusive(['=', ':']).filter_map(|piece| piece.strip_suffix(['=', ':']));
    has_login
        || is_hook
        || names.map(|name| name.trim_end_matches(['"', '\'', ' '])).any(names_secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_hidden(setting: &str) -> bool {
        let (key, value) = setting.split_once(' ').unwrap();
        let mut settings = [(key.to_owned(), value.to_owned())];
        hide(&mut settings);
        settings[0].1 != value
    }

    #[test]
    fn hides_secrets_by_their_key_or_their_form() {
        for secret in [
            "rest.token x",
            "s3.secret-key x",
            "s3.access-key x",
            "metrics.reporter.i.password x",
            "metrics.reporter.o.headers x-team=1",
            "dbPass x",
            "api_keys x",
            "blob https://store.example/x?sig=x",
            "openaiKey x",
            "fs.azure.account.key.store.blob x",
            "db postgres://me:x@db/orders",
            "db jdbc:mysql://db/orders?user=me&password=x",
            "env.java.opts -Dapp.secret=x",
            "login {\"token\": \"x\"}",
            "metrics.reporter.p.hostUrl https://push.example/t/9f2A7c/in",
            "notify https://hooks.example.com/services/x",
        ] {
            assert!(is_hidden(secret), "{secret}");
        }
        for plain in [
            "parallelism.default 2",
            "metrics.reporter.p.groupingKey a=b",
            "metrics.reporter.p.hostUrl http://localhost:9091",
            "metrics.reporter.o.exporter.endpoint http://localhost:4318/v1/metrics",
            "execution.checkpointing.dir s3://bucket/folder",
        ] {
            assert!(!is_hidden(plain), "{plain}");
        }
    }
}
