//! The flags that say which ranges nodes get.

use bulkhead_support::flags;
use ipnet::IpNet;

use super::pool::Pool;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Pod CIDRs")]
pub struct CidrFlags {
    /// Give each node a part of --cluster-cidr for its pods
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub allocate_node_cidrs: bool,

    /// The pods' range, or one of each IP family
    #[arg(long, value_name = "CIDRS", value_delimiter = ',', action = clap::ArgAction::Set)]
    pub(crate) cluster_cidr: Vec<IpNet>,

    /// The Services' ranges, which no node is given
    #[arg(long, value_name = "CIDRS", value_delimiter = ',', action = clap::ArgAction::Set)]
    pub(super) service_cluster_ip_range: Vec<IpNet>,

    /// The prefix length of a node's range, in a cluster of one IP family
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size: Option<u8>,

    /// The prefix length of a node's IPv4 range [default: 24]
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size_ipv4: Option<u8>,

    /// The prefix length of a node's IPv6 range [default: 64]
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size_ipv6: Option<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadCidrFlags {
    #[error("--node-cidr-mask-size excludes --node-cidr-mask-size-ipv4 and -ipv6")]
    TwoSizes,
    #[error("--allocate-node-cidrs needs --cluster-cidr")]
    NoRange,
    #[error("with two IP families, use --node-cidr-mask-size-ipv4 and -ipv6, not --node-cidr-mask-size")]
    OneSizeForTwoFamilies,
    #[error("--cluster-cidr takes one range, or one of each IP family")]
    TooManyRanges,
    #[error("--cluster-cidr {range} cannot be cut into nodes' ranges of /{prefix}")]
    Uncuttable { range: IpNet, prefix: u8 },
}

impl CidrFlags {
    /// One per IP family, the primary first.
    pub fn pools(&self) -> Result<Vec<Pool>, BadCidrFlags> {
        // As in stock, zero stands for the default.
        let [size, ipv4, ipv6] =
            [self.node_cidr_mask_size, self.node_cidr_mask_size_ipv4, self.node_cidr_mask_size_ipv6]
                .map(|bits| bits.filter(|bits| *bits > 0));
        if size.is_some() && ipv4.or(ipv6).is_some() {
            return Err(BadCidrFlags::TwoSizes);
        }
        match self.cluster_cidr[..] {
            _ if !self.allocate_node_cidrs => return Ok(Vec::new()),
            [] => return Err(BadCidrFlags::NoRange),
            [_] => {}
            [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] if size.is_none() => {}
            [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => {
                return Err(BadCidrFlags::OneSizeForTwoFamilies);
            }
            _ => return Err(BadCidrFlags::TooManyRanges),
        }
        let pool = |range: &IpNet| {
            let prefix = size.unwrap_or(match range {
                IpNet::V4(_) => ipv4.unwrap_or(24),
                IpNet::V6(_) => ipv6.unwrap_or(64),
            });
            Pool::new(*range, prefix).ok_or(BadCidrFlags::Uncuttable { range: *range, prefix })
        };
        self.cluster_cidr.iter().map(pool).collect()
    }
}
