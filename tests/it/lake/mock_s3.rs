//! A small S3 in memory, which keeps any key as it is and lets a test answer in its place.
//! It has no DeleteObjects.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::spawn;

use parking_lot::{Mutex, MutexGuard};

pub struct Request {
    pub method: String,
    pub key: String,
    pub query: BTreeMap<String, String>,
    range: Option<(usize, usize)>,
    body: Vec<u8>,
}

pub enum Fault {
    Answer(u16, &'static str),
    /// The reply breaks off after so many bytes of its body.
    Cut(usize),
}

type Judge = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The parts so far, by key, which is also the upload's id.
    pub uploads: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    /// The parts of the last upload that was completed.
    pub part_sizes: Vec<usize>,
    judge: Option<Judge>,
}

pub struct MockS3 {
    pub address: SocketAddr,
    state: Arc<Mutex<Bucket>>,
}

impl MockS3 {
    pub fn start() -> MockS3 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = MockS3 { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = mock.state.clone();
        spawn(move || listener.incoming().flatten().for_each(|client| _ = serve(client, &state)));
        mock
    }

    pub fn state(&self) -> MutexGuard<'_, Bucket> {
        self.state.lock()
    }

    pub fn inject(&self, judge: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state().judge = Some(Box::new(judge));
    }
}

fn serve(mut client: TcpStream, state: &Mutex<Bucket>) -> Option<()> {
    let request = receive(&client)?;
    let mut state = state.lock();
    let fault = state.judge.as_mut().and_then(|judge| judge(&request));
    let sent_max = match fault {
        _ if request.method == "HEAD" => 0,
        Some(Fault::Cut(bytes)) => bytes,
        _ => usize::MAX,
    };
    let (status, mut body) = match fault {
        Some(Fault::Answer(status, body)) => (status, body.into()),
        _ => state.answer(&request),
    };
    let mut head = "Connection: close\r\nETag: \"1\"\r\n".to_owned();
    if let (206, Some((first, last))) = (status, request.range) {
        head += &format!("Content-Range: bytes {first}-{last}/{}\r\n", body.len());
        body = body[first..=last].to_vec();
    }
    let head = format!("HTTP/1.1 {status} Mock\r\n{head}Content-Length: {}\r\n\r\n", body.len());
    client.write_all(&[head.as_bytes(), &body[..body.len().min(sent_max)]].concat()).ok()
}

fn receive(client: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let (method, target) = head.first()?.rsplit_once(' ')?.0.split_once(" /lake")?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query = query.split('&').filter_map(|pair| pair.split_once('='));
    let range = header("range: bytes=").and_then(|range| range.split_once('-'));
    Some(Request {
        method: method.into(),
        key: decoded(path.strip_prefix('/').unwrap_or(path)),
        query: query.map(|(name, value)| (name.into(), decoded(value))).collect(),
        range: range.map(|(first, last)| (first.parse().unwrap(), last.parse().unwrap())),
        body,
    })
}

fn decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

impl Bucket {
    fn answer(&mut self, Request { method, key, query, range, body }: &Request) -> (u16, Vec<u8>) {
        let has = |name: &str| query.contains_key(name);
        let mut xml = String::new();
        match &**method {
            "GET" if has("list-type") => {
                xml += "<EncodingType>url</EncodingType>";
                for (key, bytes) in
                    self.objects.iter().filter(|(key, _)| key.starts_with(&query["prefix"]))
                {
                    let key: String = key.bytes().map(|byte| format!("%{byte:02X}")).collect();
                    xml += &format!(
                        "<Contents><Key>{key}</Key><Size>{}</Size></Contents>",
                        bytes.len()
                    );
                }
            }
            "GET" if has("uploads") => {
                for key in self.uploads.keys() {
                    xml += &format!("<Upload><Key>{key}</Key><UploadId>{key}</UploadId></Upload>");
                }
            }
            "GET" | "HEAD" => {
                let found = if range.is_some() { 206 } else { 200 };
                return self
                    .objects
                    .get(key)
                    .map_or((404, Vec::new()), |bytes| (found, bytes.clone()));
            }
            "POST" if has("uploads") => xml = format!("<UploadId>{key}</UploadId>"),
            "PUT" if has("uploadId") => {
                let parts = self.uploads.entry(key.clone()).or_default();
                parts.insert(query["partNumber"].parse().unwrap(), body.clone());
            }
            "POST" if has("uploadId") => {
                let Some(parts) = self.uploads.remove(key) else { return (404, Vec::new()) };
                let parts = Vec::from_iter(parts.into_values());
                self.part_sizes = parts.iter().map(Vec::len).collect();
                self.objects.insert(key.clone(), parts.concat());
                xml = format!("<Key>{key}</Key>");
            }
            "PUT" => _ = self.objects.insert(key.clone(), body.clone()),
            "DELETE" if has("uploadId") => _ = self.uploads.remove(key),
            "DELETE" => _ = self.objects.remove(key),
            _ => return (501, Vec::new()),
        }
        (200, format!("<Result>{xml}</Result>").into())
    }
}
