//! An output that is compressed as its name says.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::write::GzEncoder;

pub struct Compressed<W: Write>(BufWriter<Encoder<W>>);

enum Encoder<W: Write> {
    Plain(W),
    Gzip(GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressed<W> {
    pub fn as_named(path: &Path, out: W) -> io::Result<Self> {
        let encoder = match path.extension().and_then(|ending| ending.to_str()) {
            Some("gz") => Encoder::Gzip(GzEncoder::new(out, flate2::Compression::new(3))),
            Some("zst") => Encoder::Zstd(zstd::Encoder::new(out, 3)?),
            _ => Encoder::Plain(out),
        };
        Ok(Self(BufWriter::with_capacity(1 << 18, encoder)))
    }

    pub fn finish(self) -> io::Result<W> {
        match self.0.into_inner()? {
            Encoder::Plain(out) => Ok(out),
            Encoder::Gzip(encoder) => encoder.finish(),
            Encoder::Zstd(encoder) => encoder.finish(),
        }
    }
}

impl<W: Write> Write for Compressed<W> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(out) => out.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zstd(encoder) => encoder.write(bytes),
        }
    }

    /// Nobody reads it before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
