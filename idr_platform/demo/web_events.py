"""Generates Segment events for the sample retailer's website and store terminal."""

import numpy as np
import polars as pl

from idr_platform.demo.events import TERMINAL_LOGINS
from idr_platform.demo.noise import add_noise
from idr_platform.demo.population import SECONDS_PER_DAY, make_past_times
from idr_platform.demo.seeded_random import SeededRandom, expand_counts

TERMINAL_DEVICE_ID = "store-terminal-1"
PAGES = ("Home", "Search", "Jackets", "Boots", "Tents", "Sale", "Basket")
USER_AGENTS = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Mobile Safari/604.1",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/140.0",
    "Mozilla/5.0 (Linux; Android 15) Chrome/140.0 Mobile",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) Safari/605.1",
)


def make_web_events(people: pl.DataFrame, orders: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    """Return one row per event, oldest first, with the columns person, record_id, time and json."""
    sessions = _make_sessions(people, orders, rng)
    signed_in = sessions.filter("signed_in")
    purchases = signed_in.drop_nulls("order_id")
    user = pl.col("user_id")
    # A common tracking bug sends the string "undefined" instead of a null user id.
    no_user = pl.when("has_bug").then(pl.lit("undefined"))
    traits = pl.struct("email", firstName="first_name", lastName="last_name")
    events = [
        _make_events(sessions, 0, "page", userId=no_user, name=pl.col("page")),
        _make_events(signed_in, 40, "identify", userId=user, traits=traits),
        _make_events(
            purchases,
            300,
            "track",
            userId=user,
            event=pl.lit("Order Completed"),
            properties=pl.struct("order_id", "currency", total="total"),
        ),
        _make_events(
            purchases.filter(pl.col("refund") > 0),
            5 * SECONDS_PER_DAY,
            "track",
            userId=user,
            event=pl.lit("Order Refunded"),
            properties=pl.struct("order_id", "currency", total="refund"),
        ),
    ]
    return pl.concat(events).sort("time", "record_id")


def _make_sessions(people: pl.DataFrame, orders: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    """Return one row per browsing visit, online order and terminal sign-in.

    Adds session, time, signed_in, has_bug, page, cookie, device, ip, browser and the order's columns to those
    of `people`.
    """
    browsing = people[expand_counts(rng.draw_weighted_indices("visits", [35, 30, 20, 10, 5]))[0]]
    in_store = people[np.argsort(rng.draw_bits("lives near the store"))].filter("has_account")
    purchases = orders.filter("is_online").select("person", "order_id", "time", "total", "refund", "currency")
    buying = people[purchases["person"]].hstack(purchases.drop("person"))
    in_store = in_store.head(min(TERMINAL_LOGINS, people.height // 4)).with_columns(at_terminal=True)
    visits = pl.concat([browsing, buying, in_store], how="diagonal")

    rng = rng.with_ids(np.arange(visits.height), "session")
    household_rng = rng.with_ids(visits["household"], "home")
    at_terminal = visits["at_terminal"].fill_null(False)
    on_tablet = household_rng.draw_booleans("has a tablet", 0.25) & rng.draw_booleans("on the tablet", 0.4)
    own_device = visits["person"].to_numpy() * 2 + rng.draw_booleans("on a laptop", 0.3).to_numpy()
    device_rng = rng.with_ids(np.where(on_tablet, -1 - household_rng.ids, own_device), "device")
    cookie_rng = rng.with_ids(
        device_rng.ids * 2 + rng.draw_booleans("cleared cookies", 0.15).to_numpy(), "cookie"
    )
    must_sign_in = at_terminal | pl.col("order_id").is_not_null()
    # Account details are entered once, so all sessions of a person get the same noise.
    accounts = add_noise(visits, rng.with_ids(visits["person"], "account"))
    return accounts.with_columns(
        session=rng.ids,
        time=pl.coalesce(
            "time", make_past_times(rng.draw_integers("when", 7 * SECONDS_PER_DAY, 365 * SECONDS_PER_DAY))
        ),
        signed_in=pl.col("has_account") & (must_sign_in | rng.draw_booleans("signs in", 0.6)),
        has_bug=rng.draw_booleans("bug", 0.02),
        page=rng.draw_zipf("page", PAGES, offset=1),
        cookie=pl.when(at_terminal)
        .then(pl.lit(f"{TERMINAL_DEVICE_ID}-browser"))
        .otherwise(cookie_rng.draw_tokens("id")),
        device=pl.when(at_terminal).then(pl.lit(TERMINAL_DEVICE_ID)).otherwise(device_rng.draw_tokens("id")),
        ip=pl.when(at_terminal).then(pl.lit("192.0.2.10")).otherwise(_make_home_ips(household_rng)),
        browser=device_rng.draw_zipf("browser", USER_AGENTS, offset=2),
    )


def _make_home_ips(household_rng: SeededRandom) -> pl.Expr:
    """Return IPv6 addresses in the range reserved for documentation."""
    token = household_rng.draw_tokens("ip")
    return pl.format("2001:db8:{}:{}::1", token.str.head(4), token.str.tail(4))


def _make_events(sessions: pl.DataFrame, delay_seconds: int, type_: str, **fields: pl.Expr) -> pl.DataFrame:
    time = pl.col("time") + pl.duration(seconds=delay_seconds)
    message_id = SeededRandom(sessions["session"].to_numpy(), f"message {delay_seconds}").draw_tokens("id")
    events = sessions.select(
        messageId=message_id,
        type=pl.lit(type_),
        timestamp=time.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
        anonymousId="cookie",
        **fields,
        context=pl.struct("ip", userAgent="browser", device=pl.struct(id="device")),
    )
    return sessions.select(
        "person", record_id=message_id, time=time, json=events.to_struct().struct.json_encode()
    )
