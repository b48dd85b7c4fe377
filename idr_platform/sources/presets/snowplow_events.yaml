title: Snowplow enriched events
fingerprints:
  - [event_id, collector_tstamp, domain_userid]
infers_other_columns: false
settings:
  kind: event
  key: event_id
  amount_unit: major
  columns:
    user_id: user_id
    order_id: tr_orderid
    # `network_userid` is omitted, because a tracker without cookies gets a new one for each event.
    anonymous_id: domain_userid
    time: [derived_tstamp, collector_tstamp]
    event: [event_name, event]
    amount: tr_total
    currency: tr_currency
    ip: user_ipaddress
    user_agent: useragent
