//! A client's socket, as messages.

use std::time::Duration;

use bytes::BytesMut;
use levee_engine::Sequence;
use levee_error::{Class, Error, Notice, Result, Severity, Violated, error, refuse};
use levee_metrics::METRICS;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend, ProtocolVersion,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

const MAX_MESSAGE: usize = 256 << 20;
/// Until a client has logged in.
const MAX_LOGIN_MESSAGE: usize = 10_000;
const NEXT_MESSAGE_PATIENCE: Duration = Duration::from_secs(1);
const BUFFER: usize = 64 << 10;
const LARGE_BUFFER: usize = 4 * BUFFER;
/// Messages carry users' values, and a client limits their size.
const MAX_FIELD_CHARS: usize = 4000;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub(crate) struct Socket {
    stream: Box<dyn Transport>,
    pub is_secure: bool,
    max_message: usize,
    input: BytesMut,
    pub output: BytesMut,
    pub stage: DecodeContext,
    pub peer: levee_pgcatalog::Peer,
}

fn lost(cause: std::io::Error) -> Error {
    error!(ConnectionLost, "The connection was lost: {cause}")
}

impl Socket {
    pub(crate) fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).ok();
        Self {
            peer: stream.peer_addr().ok(),
            stream: Box::new(stream),
            is_secure: false,
            max_message: MAX_LOGIN_MESSAGE,
            input: BytesMut::new(),
            output: BytesMut::new(),
            stage: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
        }
    }

    pub(crate) fn raise_message_limit(&mut self) {
        self.max_message = MAX_MESSAGE;
    }

    /// Starts TLS, and returns whether the client has named Postgres's protocol in it.
    pub(crate) async fn secure(&mut self, acceptor: &TlsAcceptor) -> Result<bool> {
        // Anyone on the way could have put these bytes there, and they would pass for the client's.
        if !self.input.is_empty() {
            refuse!(ProtocolViolation, "The client sent more before TLS had started.");
        }
        let plain = std::mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        let secured =
            acceptor.accept(plain).await.map_err(|cause| error!(ProtocolViolation, "TLS did not start: {cause}"))?;
        let names_protocol = secured.get_ref().1.alpn_protocol().is_some();
        (self.stream, self.is_secure) = (Box::new(secured), true);
        Ok(names_protocol)
    }

    /// The next message. Dropping the future loses nothing.
    pub(crate) async fn read(&mut self) -> Result<Frontend> {
        loop {
            if !self.stage.awaiting_frontend_startup {
                self.check_next_message()?;
            }
            let decoded = Frontend::decode(&mut self.input, &self.stage);
            if let Some(message) =
                decoded.map_err(|cause| error!(ProtocolViolation, "The message is malformed: {cause}"))?
            {
                return Ok(message);
            }
            // A buffer that has grown for one large message would keep its size for as long as the connection lasts.
            if self.input.is_empty() && self.input.try_reclaim(LARGE_BUFFER) {
                self.input = BytesMut::new();
            }
            if self.output.is_empty() && self.output.try_reclaim(LARGE_BUFFER) {
                self.output = BytesMut::new();
            }
            self.input.reserve(BUFFER);
            if self.stream.read_buf(&mut self.input).await.map_err(lost)? == 0 {
                refuse!(ConnectionLost, "The client closed the connection.");
            }
        }
    }

    /// Waits for the client to leave. What it sends meanwhile is kept for [`Self::read`].
    pub(crate) async fn closed(&mut self) -> Error {
        while self.input.len() < BUFFER {
            self.input.reserve(BUFFER);
            match self.stream.read_buf(&mut self.input).await {
                Ok(0) => return error!(ConnectionLost, "The client closed the connection."),
                Ok(_) => {}
                Err(cause) => return lost(cause),
            }
        }
        std::future::pending().await
    }

    /// Refuses an oversized message before it arrives, and SQL that is not UTF-8, which pgwire would quietly mend.
    fn check_next_message(&mut self) -> Result<()> {
        let Some((&[tag, a, b, c, d], rest)) = self.input.split_first_chunk() else { return Ok(()) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if length > self.max_message {
            refuse!(ProtocolViolation, "A message of {length} bytes is over the limit of {}.", self.max_message);
        }
        let Some(body) = length.checked_sub(4).and_then(|length| rest.get(..length)) else { return Ok(()) };
        let strings = match tag {
            b'Q' => 1,
            b'P' => 2,
            _ => 0,
        };
        if body.split(|byte| *byte == 0).take(strings).any(|text| std::str::from_utf8(text).is_err()) {
            return Err(error!(InvalidEncoding, "The statement is not UTF-8 text."));
        }
        Ok(())
    }

    /// Drops the message that [`Self::read`] refused for its encoding, and returns whether it was a simple query.
    pub(crate) fn discard(&mut self) -> bool {
        matches!(Frontend::decode(&mut self.input, &self.stage), Ok(Some(Frontend::Query(_))))
    }

    /// What follows the Execute that was just read. A client sends a Sync or a Flush before it expects an answer,
    /// though perhaps in a later packet.
    pub(crate) async fn sequence(&mut self) -> Result<Sequence> {
        if self.input.is_empty() {
            self.input.reserve(BUFFER);
            let next = tokio::time::timeout(NEXT_MESSAGE_PATIENCE, self.stream.read_buf(&mut self.input));
            next.await.unwrap_or(Ok(0)).map_err(lost)?;
        }
        let mut rest = &self.input[..];
        while let Some(after_flush) = rest.strip_prefix(b"H\0\0\0\x04") {
            rest = after_flush;
        }
        Ok(match rest.first() {
            Some(b'S') => Sequence::Last,
            Some(_) => Sequence::More,
            None => Sequence::Unknown,
        })
    }

    pub(crate) fn send(&mut self, message: Backend) -> Result<()> {
        let start = self.output.len();
        message.encode(&mut self.output).map_err(|cause| {
            self.output.truncate(start);
            error!(LimitExceeded, "The answer does not fit in a message: {cause}")
        })
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        self.stream.write_all_buf(&mut self.output).await.map_err(lost)?;
        self.stream.flush().await.map_err(lost)
    }

    /// Sends what is left. Under TLS it also says that this is the end, without which a client suspects an attack.
    pub(crate) async fn close(&mut self) -> Result<()> {
        self.flush().await?;
        self.stream.shutdown().await.map_err(lost)
    }

    pub(crate) async fn flush_if_full(&mut self) -> Result<()> {
        if self.output.len() < BUFFER { Ok(()) } else { self.flush().await }
    }

    pub(crate) fn send_error(&mut self, severity: &str, error: &Error) -> Result<()> {
        METRICS.errors.with_label_values(&[error.class.sqlstate()]).inc();
        // Drivers go by this routine's name to prepare a statement again.
        let routine = (error.class == Class::StalePlan).then(|| "RevalidateCachedQuery".to_owned());
        let position = error.position.map(|position| position.to_string());
        let violated = |part: fn(&Violated) -> &String| error.violated.as_ref().map(|violated| part(violated).clone());
        let extra = [
            (b'D', error.detail.clone()),
            (b'H', error.hint.clone()),
            (b'P', position),
            (b'R', routine),
            (b's', violated(|violated| &violated.schema)),
            (b't', violated(|violated| &violated.table)),
            (b'n', violated(|violated| &violated.constraint)),
        ];
        self.send(Backend::ErrorResponse(ErrorResponse::new(fields(
            severity,
            error.class.sqlstate(),
            error.to_string(),
            extra,
        ))))
    }

    pub(crate) fn send_notice(&mut self, notice: Notice) -> Result<()> {
        let severity = if notice.severity == Severity::Warning { "WARNING" } else { "NOTICE" };
        self.send(Backend::NoticeResponse(NoticeResponse::new(fields(
            severity,
            notice.sqlstate,
            notice.message,
            [(b'H', notice.hint)],
        ))))
    }
}

fn fields(
    severity: &str,
    state: &str,
    message: String,
    extra: impl IntoIterator<Item = (u8, Option<String>)>,
) -> Vec<(u8, String)> {
    let required =
        [(b'S', severity.to_owned()), (b'V', severity.to_owned()), (b'C', state.to_owned()), (b'M', message)];
    let all = required.into_iter().chain(extra.into_iter().filter_map(|(code, text)| Some((code, text?))));
    // A NUL would end the field early, and the rest would be read as other fields.
    all.map(|(code, text)| (code, text.replace('\0', "\\0").chars().take(MAX_FIELD_CHARS).collect())).collect()
}
