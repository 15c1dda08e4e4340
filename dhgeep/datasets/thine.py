"""The paper's data sets, as Huang et al. published them with THINE (IJCAI 2021)."""

import io
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dhgeep.errors import DhgeepError
from dhgeep.graph.temporal import TemporalGraph

BASE_URL = "https://raw.githubusercontent.com/CGCL-codes/THINE/cfd16b693adfcaf943e4566ab52b03197b65ba4d/data/"


class Published(NamedTuple):
    archive: str
    sha256: str
    metapaths: tuple[str, ...]  # table 1 of the paper
    labelled_type: str

    @property
    def folder(self) -> str:
        return Path(self.archive).stem


_ACADEMIC = ("APA", "APPA", "APCPA")
PUBLISHED = {
    "aminer": Published(
        "Aminer.rar", "9348a2f561dc8774625173817cd868d6828fccf945e5b256d64ee3ddbc4578b0", _ACADEMIC, "author"
    ),
    "dblp": Published(
        "DBLP.rar", "42006cce2c3846df819c3d431008199d0b5e66a8010410df20c033d03fa39f4a", _ACADEMIC, "author"
    ),
    "yelp": Published(
        "Yelp.zip",
        "711368f1bcf5c67846a8110c70ad4bfa8dd6d466f93ac88525005fdcd28cb60f",
        ("USU", "BSB", "BUB", "BSUSB", "UBSBU"),
        "business",
    ),
}


def load_published(name: str) -> TemporalGraph:
    data = PUBLISHED[name]
    events = _yelp_events(data) if name == "yelp" else _academic_events(data)
    return TemporalGraph.from_events(pd.concat(events), metapaths=data.metapaths)


def published_labels(name: str) -> pd.DataFrame:
    """The classes that come with a data set, as the columns node_type, id and label."""
    data = PUBLISHED[name]
    return _read(data, f"{data.labelled_type}_label.txt", ["id", "label"]).assign(node_type=data.labelled_type)


def _events(
    src_type: str, src: pd.Series, relation: str, dst_type: str, dst: pd.Series, time: pd.Series
) -> pd.DataFrame:
    return pd.DataFrame(
        {"src_type": src_type, "src": src, "relation": relation, "dst_type": dst_type, "dst": dst, "time": time}
    )


def _academic_events(data: Published) -> list[pd.DataFrame]:
    writes = _read(data, "Author_Paper_Time_temp.txt", ["author", "paper", "year"])
    papers = _read(data, "Paper_Information_temp.txt", ["paper", "year", "venue", "cited"])
    venues = _read(data, "Venue_Id_temp.txt", ["venue", "id"]).set_index("venue").id
    cites = papers.assign(cited=papers.cited.str.split(",")).explode("cited")
    return [
        _events("author", writes.author, "writes", "paper", writes.paper, writes.year),
        _events("paper", papers.paper, "published_in", "conference", papers.venue.map(venues), papers.year),
        _events("paper", cites.paper, "cites", "paper", cites.cited, cites.year),
    ]


def _yelp_events(data: Published) -> list[pd.DataFrame]:
    reviews = _read(data, "user_business_star_time.txt", ["user", "business", "stars", "date", "clock"])
    time, stars = reviews.date + " " + reviews.clock, reviews.stars.str.removesuffix(".0")
    return [
        _events("user", reviews.user, "reviews", "business", reviews.business, time),
        _events("user", reviews.user, "gives", "star", stars, time),
        _events("business", reviews.business, "receives", "star", stars, time),
    ]


def _read(data: Published, file: str, names: list[str]) -> pd.DataFrame:
    if folder := os.environ.get("DHGEEP_DATA"):
        path = Path(folder, data.folder, file)
        if not path.is_file():
            raise DhgeepError(
                f"DHGEEP_DATA is set, but {path} is missing: unpack {BASE_URL}{data.archive} there, or unset it"
            )
        content = path.read_bytes()
    else:
        content = _unpack(_download(data), data, file)
    # Venue names are only matched between two files, and Latin-1 takes any bytes.
    return pd.read_csv(
        io.BytesIO(content), sep=" ", names=names, dtype=str, na_filter=False, quoting=3, encoding="latin-1"
    )


def _download(data: Published) -> Path:
    import pooch

    cache, url = Path(pooch.os_cache("dhgeep")), BASE_URL + data.archive
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, f"sha256:{data.sha256}", data.archive, cache))
    except (OSError, ValueError) as error:
        reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise DhgeepError(
            f"could not download {url} ({reason}): fetch it yourself and put it at {cache / data.archive}"
        ) from None


def _unpack(archive: Path, data: Published, file: str) -> bytes:
    try:
        import libarchive
    except (ImportError, OSError, AttributeError, TypeError):  # its ways to miss the C library
        raise DhgeepError(
            f"libarchive is not installed (Debian: libarchive13), so {archive} cannot be opened: "
            f"unpack it yourself to DIR/{data.folder}/ and set DHGEEP_DATA=DIR"
        ) from None
    with libarchive.file_reader(str(archive)) as members:
        return next(b"".join(member.get_blocks()) for member in members if Path(member.pathname).name == file)
