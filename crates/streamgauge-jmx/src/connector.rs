//! The answer to each call.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use subtle::ConstantTimeEq;

use crate::call::{Call, Method, ObjectId, Request};
use crate::directory::{Beans, Change, DELEGATE, Directory};
use crate::java::classes::{self, Class};
use crate::java::{Argument, Writer, utf};
use crate::sessions::Sessions;
use crate::{Attribute, Bean, Login, ObjectName, Options};

const BOUND_NAME: &str = "jmxrmi";
const SERVER_ID: ObjectId = *b"streamgauge jmx server";
const LEASE_MS: i64 = 600_000;
/// A request for notifications is held for this long at most, and looks for some this often.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MOST_NOTIFICATIONS: i64 = 1000;

/// An exception, and its message.
struct Thrown(&'static Class, String);

fn refused(why: &str) -> Thrown {
    Thrown(&classes::SECURITY, why.into())
}

fn no_session() -> Thrown {
    Thrown(&classes::NO_SUCH_OBJECT, "the connection has been closed".into())
}

pub(crate) struct Connector {
    pub(crate) options: Options,
    pub(crate) directory: Directory,
    pub(crate) sessions: Sessions,
}

impl Connector {
    /// The bytes of the reply to a call that reached us at `local`.
    pub(crate) fn reply(&self, call: &Call, local: SocketAddr) -> Vec<u8> {
        const RETURN: u8 = 0x51;
        let begin = |kind: u8| {
            let mut out = Writer::new(&[RETURN]);
            out.block(&[&[kind][..], &[0; 14]].concat());
            out
        };
        let mut out = begin(1);
        if let Err(Thrown(class, message)) = self.answer(call, local, &mut out) {
            out = begin(2);
            out.object(class).string(&message).end();
        }
        out.into_bytes()
    }

    pub(crate) fn is_failed_login(&self, call: &Call) -> bool {
        let is_wrong = |login| !admits(login, &call.arguments[0]);
        call.method == Method::NewClient && self.options.login.as_ref().is_some_and(is_wrong)
    }

    fn answer(&self, call: &Call, local: SocketAddr, out: &mut Writer) -> Result<(), Thrown> {
        match call.method {
            Method::List => {
                out.array(&classes::STRINGS, &[BOUND_NAME], |out, name| out.string(name))
            }
            Method::Lookup if call.arguments[0].text() == Some(BOUND_NAME) => {
                self.stub(&classes::SERVER_STUB, SERVER_ID, local, out)
            }
            Method::Lookup => {
                return Err(Thrown(&classes::NOT_BOUND, format!("only {BOUND_NAME} is bound")));
            }
            // Sessions expire by themselves, so leases need no keeping.
            Method::Clean => out,
            Method::Dirty => out.object(&classes::LEASE).long(LEASE_MS).null(),
            Method::GetVersion => out.string(concat!("1.0 ", env!("CARGO_PKG_NAME"))),
            Method::NewClient => {
                if self.is_failed_login(call) {
                    return Err(refused(
                        "Authentication failed! The user name or password is wrong or missing",
                    ));
                }
                let id = self.sessions.open().map_err(|error| refused(&error.to_string()))?;
                self.stub(&classes::CONNECTION_STUB, id, local, out)
            }
            Method::Connected(request) => return self.serve(request, call, out),
        };
        Ok(())
    }

    /// A client dials the address in a stub, whichever one it came by.
    fn stub<'w>(
        &self,
        class: &Class,
        id: ObjectId,
        local: SocketAddr,
        out: &'w mut Writer,
    ) -> &'w mut Writer {
        let host = self
            .options
            .advertised_host
            .clone()
            .unwrap_or_else(|| local.ip().to_canonical().to_string());
        let port = i32::from(self.options.advertised_port.unwrap_or(local.port()));
        let wants_no_ack = [0];
        let reference =
            [&utf("UnicastRef")[..], &utf(&host), &port.to_be_bytes(), &id, &wants_no_ack];
        out.object(class).block(&reference.concat()).end()
    }

    fn serve(&self, request: Request, call: &Call, out: &mut Writer) -> Result<(), Thrown> {
        let (id, arguments) = (&call.target, &call.arguments[..]);
        let number = self.sessions.with(id, |session| session.number).ok_or_else(no_session)?;
        match request {
            Request::Change => return Err(refused("this server is read-only")),
            Request::GetConnectionId => drop(out.string(&format!("rmi:  {number}"))),
            Request::Close => self.sessions.close(id),
            Request::GetDefaultDomain => drop(out.string("DefaultDomain")),
            Request::AddListeners => {
                let beans = self.directory.beans();
                let listen = |name: &Argument| {
                    let on_delegate = find(&beans, name)?.name.canonical() == DELEGATE.canonical();
                    let added = self.sessions.with(id, |session| session.add_listener(on_delegate));
                    added.ok_or_else(no_session)?.ok_or_else(|| refused("too many listeners"))
                };
                let ids = arguments[0].list().iter().map(listen).collect::<Result<Vec<_>, _>>()?;
                out.array(&classes::INTEGERS, &ids, |out, &id| out.integer(id));
            }
            Request::RemoveListeners => {
                let stays = |&listener: &i32| {
                    !arguments[1].list().contains(&Argument::Number(listener.into()))
                };
                self.sessions.with(id, |session| session.listeners.retain(stays));
            }
            Request::FetchNotifications => self.fetch(id, arguments, out),
            _ => return read(&self.directory.beans(), request, arguments, out),
        }
        Ok(())
    }

    /// Holds the call until there is something to tell, or until its time is up.
    fn fetch(&self, id: &ObjectId, arguments: &[Argument], out: &mut Writer) {
        let [from, most, timeout] = [0, 1, 2].map(|index| arguments[index].number().unwrap_or(0));
        let deadline =
            Instant::now() + Duration::from_millis(timeout.max(0) as u64).min(LONGEST_HOLD);
        let (changes, listeners) = loop {
            let changes = self.directory.changes(from, most.clamp(0, MOST_NOTIFICATIONS) as usize);
            let listeners = self.sessions.with(id, |session| session.listeners.clone());
            let left = deadline.saturating_duration_since(Instant::now());
            if listeners.is_none() || left.is_zero() || !changes.found.is_empty() {
                break (changes, listeners.unwrap_or_default());
            }
            std::thread::sleep(left.min(LOOK_EVERY));
        };
        let to_each = |change| listeners.iter().map(move |&listener| (listener, change));
        let targeted: Vec<(i32, &Change)> = changes.found.iter().flat_map(to_each).collect();
        out.object(&classes::NOTIFICATION_RESULT).long(changes.earliest).long(changes.next);
        out.array(&classes::TARGETED_NOTIFICATIONS, &targeted, |out, (listener, change)| {
            let kind =
                if change.registered { "JMX.mbean.registered" } else { "JMX.mbean.unregistered" };
            out.object(&classes::TARGETED_NOTIFICATION).integer(*listener);
            out.object(&classes::SERVER_NOTIFICATION).long(change.number).long(change.at_ms);
            out.string("").name(&DELEGATE).string(kind).end().name(&change.name)
        });
    }
}

fn admits(login: &Login, credentials: &Argument) -> bool {
    let [Argument::Text(user), Argument::Text(password)] = credentials.list() else { return false };
    let same = |given: &str, right: &str| given.as_bytes().ct_eq(right.as_bytes());
    (same(user, &login.user) & same(password, &login.password)).into()
}

fn find<'b>(beans: &'b Beans, name: &Argument) -> Result<&'b Bean, Thrown> {
    let name = name.text().unwrap_or_default();
    let found = beans.get(ObjectName::parse(name).canonical());
    found.ok_or_else(|| Thrown(&classes::INSTANCE_NOT_FOUND, name.into()))
}

fn attribute<'b>(bean: &'b Bean, name: &Argument) -> Option<&'b Attribute> {
    bean.attributes.iter().find(|attribute| Some(attribute.name) == name.text())
}

fn instance<'w>(out: &'w mut Writer, bean: &&Bean) -> &'w mut Writer {
    out.object(&classes::OBJECT_INSTANCE).string(bean.class_name).name(&bean.name)
}

/// Ends the data of a bean's or an attribute's description: it has no descriptor.
fn undescribed(out: &mut Writer) -> &mut Writer {
    out.block(&[0]).null().end()
}

/// Answers the requests that only look at beans.
fn read(
    beans: &Beans,
    request: Request,
    arguments: &[Argument],
    out: &mut Writer,
) -> Result<(), Thrown> {
    let bean = || find(beans, &arguments[0]);
    match request {
        Request::GetMBeanCount => out.integer(beans.len() as i32),
        Request::GetDomains => {
            let domains = BTreeSet::from_iter(beans.values().map(|bean| bean.name.domain()));
            out.array(&classes::STRINGS, &Vec::from_iter(domains), |out, domain| out.string(domain))
        }
        Request::QueryNames | Request::QueryMBeans => {
            if arguments[1] != Argument::Null {
                return Err(refused(
                    "this server takes patterns of names, but no query expressions",
                ));
            }
            let pattern = ObjectName::parse(
                arguments[0].text().filter(|text| !text.is_empty()).unwrap_or("*:*"),
            );
            let matches = pattern.as_pattern();
            let found: Vec<&Bean> = beans.values().filter(|bean| matches(&bean.name)).collect();
            match request {
                Request::QueryNames => out.hash_set(&found, |out, bean| out.name(&bean.name)),
                _ => out.hash_set(&found, instance),
            }
        }
        Request::IsRegistered => out.block(&[bean().is_ok().into()]),
        Request::IsInstanceOf => {
            out.block(&[(Some(bean()?.class_name) == arguments[1].text()).into()])
        }
        Request::GetObjectInstance => instance(out, &bean()?),
        Request::GetMBeanInfo => {
            let Bean { class_name, attributes, .. } = bean()?;
            out.object(&classes::BEAN_INFO).array(
                &classes::ATTRIBUTE_INFOS,
                attributes,
                |out, attribute| {
                    out.object(&classes::ATTRIBUTE_INFO)
                        .string(attribute.name)
                        .string(attribute.name);
                    let (is_getter_named_is, readable, writable) = (0, 1, 0);
                    undescribed(out)
                        .raw(&[is_getter_named_is, readable, writable])
                        .string(attribute.java_type)
                },
            );
            undescribed(out.string(class_name).string("A read-only bean"))
        }
        Request::GetAttribute => {
            let missing = || {
                Thrown(
                    &classes::ATTRIBUTE_NOT_FOUND,
                    arguments[1].text().unwrap_or_default().into(),
                )
            };
            out.value(&attribute(bean()?, &arguments[1]).ok_or_else(missing)?.value)
        }
        _ => {
            let bean = bean()?;
            let found: Vec<_> =
                arguments[1].list().iter().filter_map(|name| attribute(bean, name)).collect();
            out.object(&classes::ATTRIBUTE_LIST)
                .count(found.len())
                .block(&(found.len() as i32).to_be_bytes());
            for Attribute { name, value, .. } in found {
                out.object(&classes::ATTRIBUTE).string(name).value(value);
            }
            out.end()
        }
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;
    use crate::call::random_call;

    /// Set `FUZZ_LONGER` for a longer run.
    #[test]
    fn no_call_however_damaged_panics_or_reads_without_a_session() {
        let secret =
            Attribute { name: "Value", java_type: "long", value: Value::String("secret".into()) };
        let bean = Bean {
            name: ObjectName::new("a", [("k", "v")]),
            class_name: "secret",
            attributes: vec![secret],
        };
        let login = Some(Login { user: "user".into(), password: "password".into() });
        let connector = Connector {
            options: Options { login, ..Options::default() },
            directory: Directory::new(move || vec![bean.clone()]),
            sessions: Sessions::default(),
        };
        let rounds = std::env::var_os("FUZZ_LONGER").map_or(30_000, |_| 3_000_000);
        let (mut rng, mut refused, mut told) = (fastrand::Rng::with_seed(9), 0, 0);
        for _ in 0..rounds {
            let (session, connected) = (connector.sessions.open().unwrap(), rng.bool());
            let mut bytes = random_call(&mut rng, if connected { session } else { SERVER_ID });
            for _ in 0..rng.usize(..4) {
                let (at, other) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
                match rng.u8(..5) {
                    0 => bytes[at] = rng.u8(..),
                    1 => bytes[at] = rng.u8(0x70..0x7F),
                    2 => drop(bytes.splice(at..at, [0x71, 0, 0x7E, 0, rng.u8(..12)])),
                    3 => drop(bytes.splice(at..at, bytes[other..].to_vec())),
                    _ => bytes.truncate(at + 1),
                }
            }
            match Call::read(&bytes[..]) {
                Ok(mut call) => {
                    if call.method == Method::Connected(Request::FetchNotifications) {
                        call.arguments[2] =
                            Argument::Number(call.arguments[2].number().unwrap().min(0));
                    }
                    let reply = connector.reply(&call, ([127, 0, 0, 1], 1).into());
                    let tells = reply.windows(6).any(|word| word == b"secret");
                    assert!(connected || !tells);
                    told += usize::from(tells);
                }
                Err(_) => refused += 1,
            }
            connector.sessions.close(&session);
        }
        assert!(refused > rounds / 4 && told > rounds / 2000, "{refused} refused, {told} told");
    }
}
