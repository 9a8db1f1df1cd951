"""The mark of a store that has the demo's made-up past, by which the console knows to say so."""

from gateway.store import Get, Put, Store, StoreError

MARK = Put("demo", b"", None)


async def is_demo(store: Store) -> bool:
    try:
        return (await store.batch(Get(MARK.key)))[0] is not None
    except StoreError:
        return False
