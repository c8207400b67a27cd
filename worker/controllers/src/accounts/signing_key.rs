//! The key that signs tokens. It signs directly, since JWT crates lack the curve P-521 and SEC1 keys.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64_URL;
use pem::Pem;
use serde_json::{Value, json};

pub struct SigningKey {
    pair: Pair,
    algorithm: &'static str,
    /// The digest of the public key, by which the apiserver picks among its keys.
    id: String,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
}

impl SigningKey {
    /// `None` unless the block is an RSA or ECDSA key in PKCS#1, SEC1 or PKCS#8 form.
    pub fn from_pem(block: &Pem) -> Option<Self> {
        match block.tag() {
            "RSA PRIVATE KEY" => Self::rsa(RsaKeyPair::from_der(block.contents()).ok()?),
            "EC PRIVATE KEY" => Self::ecdsa(block.contents()),
            "PRIVATE KEY" => RsaKeyPair::from_pkcs8(block.contents())
                .map_or_else(|_| Self::ecdsa(block.contents()), Self::rsa),
            _ => None,
        }
    }

    fn rsa(pair: RsaKeyPair) -> Option<Self> {
        let id = key_id(pair.public_key().as_der().ok()?.as_ref());
        Some(Self { pair: Pair::Rsa(pair), algorithm: "RS256", id })
    }

    fn ecdsa(der: &[u8]) -> Option<Self> {
        let curves = [
            ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            ("ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
        ];
        curves.into_iter().find_map(|(algorithm, curve)| {
            let pair = EcdsaKeyPair::from_private_key_der(curve, der).ok()?;
            let id = key_id(pair.public_key().as_der().ok()?.as_ref());
            Some(Self { pair: Pair::Ecdsa(pair), algorithm, id })
        })
    }

    /// A JSON Web Token with these claims.
    pub fn sign(&self, claims: &Value) -> Result<String, Unspecified> {
        let header = json!({"alg": self.algorithm, "kid": self.id});
        let message = [&header, claims].map(|part| BASE64_URL.encode(part.to_string())).join(".");
        let signature = match &self.pair {
            Pair::Ecdsa(pair) => pair.sign(&SystemRandom::new(), message.as_bytes())?.as_ref().to_vec(),
            Pair::Rsa(pair) => {
                let mut bytes = vec![0; pair.public_modulus_len()];
                pair.sign(
                    &signature::RSA_PKCS1_SHA256,
                    &SystemRandom::new(),
                    message.as_bytes(),
                    &mut bytes,
                )?;
                bytes
            }
        };
        Ok(format!("{message}.{}", BASE64_URL.encode(signature)))
    }
}

fn key_id(public_key: &[u8]) -> String {
    BASE64_URL.encode(digest(&SHA256, public_key))
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} key {}", self.algorithm, self.id)
    }
}
