"""Serves a model over HTTP. Needs `pip install fastapi uvicorn`.

    DHGEEP_MODEL=shop uvicorn --app-dir examples server:app

It has no authentication: keep it on loopback, uvicorn's default, or behind your own gateway.
"""

import json
import os
import threading
from typing import Annotated, Any

import pandas as pd
from fastapi import Body, FastAPI, HTTPException, Query

import dhgeep

Top = Annotated[int, Query(ge=1, le=100)]


def loaded() -> dhgeep.DHGEEP:
    """Its first queries build its caches, so they are made before it serves anyone."""
    model = dhgeep.DHGEEP.load(os.environ["DHGEEP_MODEL"])
    someone = model.graph.ids[model.fitted.targets[0][0].start][0].as_py()
    for is_next in (False, True):
        model.predict(sources=[someone, ""], next=is_next, new_only=True, unknown="popular")
    return model


app, reloading = FastAPI(), threading.Lock()
app.state.model = loaded()


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records"))


# These are plain functions, so FastAPI runs each request on a thread of its pool.
@app.get("/recommendations")
def recommendations(customer: str, top: Top = 10, new_only: bool = False) -> list[dict[str, Any]]:
    return records(app.state.model.predict(sources=[customer], top=top, new_only=new_only, unknown="popular"))


@app.post("/session")
def session(products: Annotated[list[str], Body(min_length=1, max_length=100)], top: Top = 10) -> list[dict[str, Any]]:
    """What goes with a visitor's basket."""
    model = app.state.model
    src_type, relation, dst_type = model.fitted.targets[0][0].relation
    basket = {"src_type": src_type, "src": "visitor", "relation": relation, "dst_type": dst_type, "dst": products}
    try:
        return records(model.predict(history=pd.DataFrame(basket), top=top, new_only=True))
    except dhgeep.InputError:  # its message may suggest the ids of others
        raise HTTPException(422, "the basket cannot be read") from None


@app.post("/reload")
def reload() -> dict[str, int]:
    """Call it after `dhgeep update` or `dhgeep forget`. Requests under way finish with the earlier model."""
    with reloading:
        app.state.model = model = loaded()
    return {"events": model.graph.num_events}
