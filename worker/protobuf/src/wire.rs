//! Protobuf's numbered fields.

use crate::Error;

#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Raw<'a> {
    pub fn number(self) -> Result<u64, Error> {
        let Self::Number(number) = self else { return Err(Error::Malformed) };
        Ok(number)
    }

    pub fn bytes(self) -> Result<&'a [u8], Error> {
        let Self::Bytes(bytes) = self else { return Err(Error::Malformed) };
        Ok(bytes)
    }

    pub fn text(self) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes()?).map_err(|_| Error::Unexpected)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Number(0) | Self::Bytes([]))
    }
}

/// The unread rest of a message.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn next(&mut self) -> Result<Option<(u64, Raw<'a>)>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.varint()?;
        let length = match key & 7 {
            0 => return Ok(Some((key >> 3, Raw::Number(self.varint()?)))),
            1 => 8,
            2 => usize::try_from(self.varint()?).map_err(|_| Error::TooLarge)?,
            5 => 4,
            _ => return Err(Error::Malformed),
        };
        Ok(Some((key >> 3, Raw::Bytes(self.0.split_off(..length).ok_or(Error::Malformed)?))))
    }

    /// Takes the next field only if it has this number. Kubernetes writes the items of a list side by side.
    pub fn next_of(&mut self, number: u64) -> Result<Option<Raw<'a>>, Error> {
        let mut ahead = *self;
        let found = ahead.next()?.filter(|(next, _)| *next == number);
        Ok(found.map(|(_, raw)| {
            *self = ahead;
            raw
        }))
    }

    pub fn find(mut self, number: u64) -> Result<Option<Raw<'a>>, Error> {
        while let Some((next, raw)) = self.next()? {
            if next == number {
                return Ok(Some(raw));
            }
        }
        Ok(None)
    }

    /// This and the next two give the empty value for a field that is absent.
    pub fn bytes(self, number: u64) -> Result<&'a [u8], Error> {
        self.find(number)?.map_or(Ok(&[]), Raw::bytes)
    }

    pub fn text(self, number: u64) -> Result<&'a str, Error> {
        self.find(number)?.map_or(Ok(""), Raw::text)
    }

    pub fn signed(self, number: u64) -> Result<i64, Error> {
        self.find(number)?.map_or(Ok(0), Raw::number).map(u64::cast_signed)
    }

    pub fn varint(&mut self) -> Result<u64, Error> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.0.split_off_first().ok_or(Error::Malformed)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(value);
            }
        }
        Err(Error::Malformed)
    }
}

pub fn put_bytes(message: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    put_length(message, number, bytes.len());
    message.extend_from_slice(bytes);
}

/// Begins a field whose bytes are to follow.
pub fn put_length(message: &mut Vec<u8>, number: u64, length: usize) {
    put_varints(message, [number << 3 | 2, length as u64]);
}

pub fn put_number(message: &mut Vec<u8>, number: u64, value: i64) {
    put_varints(message, [number << 3, value.cast_unsigned()]);
}

fn put_varints(message: &mut Vec<u8>, values: [u64; 2]) {
    for mut value in values {
        while value >= 0x80 {
            message.push(value as u8 | 0x80);
            value >>= 7;
        }
        message.push(value as u8);
    }
}
