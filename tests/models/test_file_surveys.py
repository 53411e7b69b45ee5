import io
import struct

import laspy
import lazrs
import numpy as np
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from recordings import run, sweep
from sweepzip import read
from sweepzip.errors import FileError

CRS = 'PROJCS["WGS 84 / UTM zone 33N"]'


def tile():
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.scales, las.header.offsets = [0.01] * 3, [5e5, 4e6, 0]
    las.header.vlrs.append(WktCoordinateSystemVlr(CRS))
    las.x, las.y, las.z = (sweep(0).xyz + las.header.offsets).T
    las.gps_time, las.classification = np.arange(60) / 7, np.arange(60) % 5
    las.evlrs = VLRList([laspy.VLR("acme", 7, "", b"kept")])
    return las


def assert_is_tile(path):
    back = laspy.read(path)
    assert back.points.array.tobytes() == tile().points.array.tobytes()
    assert (list(back.header.scales), list(back.header.offsets)) == ([0.01] * 3, [5e5, 4e6, 0])
    assert [vlr.string for vlr in back.vlrs] == [CRS]
    assert [vlr.record_data for vlr in back.evlrs] == [b"kept"]
    assert back.header.are_points_compressed == (path.suffix == ".laz")


def write_copc(path):
    """A root node and one child, each a LAZ chunk of its own size (COPC 1.0)."""
    las, laz = tile(), lazrs.LazVlr.new_for_compression(6, 0, True)
    header, file = las.header, io.BytesIO()
    header.update(las.points)
    header.are_points_compressed = True
    header.vlrs.insert(0, laspy.VLR("copc", 1, "", bytes(160)))
    header.vlrs.append(laspy.VLR("laszip encoded", 22204, "", laz.record_data()))
    header.write_to(file)
    compressor = lazrs.LasZipCompressor(file, laz)
    compressor.compress_chunks([part.tobytes() for part in np.split(las.points.array, [20])])
    compressor.done()
    end = file.seek(0, io.SEEK_END)
    file.seek(header.offset_to_point_data)
    page, offset = b"", header.offset_to_point_data + 8
    for level, (count, size) in enumerate(lazrs.read_chunk_table(file, laz)[:2]):
        page += struct.pack("<4iQii", level, 0, 0, 0, offset, size, count)
        offset += size
    header.start_of_first_evlr, header.number_of_evlrs = file.seek(end), 2
    VLRList([laspy.VLR("copc", 1000, "", page), *las.evlrs]).write_to(file, as_extended=True)
    info = struct.pack("<5dQQ", 5e5, 4e6, 0, 10, 1, end + 60, len(page))
    header.vlrs[0].record_data = info.ljust(160, b"\0")
    file.seek(0)
    header.write_to(file)
    path.write_bytes(file.getvalue())


@pytest.mark.parametrize("scale", [0.01, 0.006, 0.004, 0.0001])
def test_the_bound_holds_on_the_grid_of_a_las_file(tmp_path, scale):
    las = laspy.create(point_format=3)
    las.header.scales, las.header.offsets = [scale] * 3, [5e5, 4e6, 0]
    las.x, las.y, las.z = (sweep(0).xyz + las.header.offsets).T
    las.write(tmp_path / "a.laz")
    run("compress", tmp_path / "a.laz", tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / "b.laz")
    back = laspy.read(tmp_path / "b.laz")
    assert list(back.header.scales) == [scale] * 3
    assert np.linalg.norm(back.xyz - las.xyz, axis=1).max() <= 0.005


@pytest.mark.parametrize(("before", "after"), [("las", "las"), ("las", "laz"), ("laz", "las")])
def test_a_tile_of_several_blocks_comes_back_whole(tmp_path, monkeypatch, before, after):
    monkeypatch.setattr("sweepzip.formats.las.POINTS_PER_SWEEP", 25)
    tile().write(source := tmp_path / f"tile.{before}")
    run("compress", source, tmp_path / "a.mcap")
    assert "ok: 3 sweeps, 60 points" in run("verify", source, tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / f"back.{after}")
    run("decompress", tmp_path / "a.mcap", tmp_path / "back", "--format", after)
    assert_is_tile(tmp_path / f"back.{after}")
    assert_is_tile(tmp_path / "back" / f"tile.{after}")


def test_a_copc_file_comes_back_as_plain_laz_and_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("sweepzip.formats.las.POINTS_PER_SWEEP", 25)
    write_copc(source := tmp_path / "tile.copc.laz")
    with laspy.CopcReader.open(source) as reader:
        assert len(reader.query(level=1)) == 40
    run("compress", source, tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / "back.laz")
    assert caplog.text.count("without the COPC index") == 2
    assert_is_tile(tmp_path / "back.laz")


def test_a_las_1_0_file_keeps_its_version_and_its_missing_date(tmp_path):
    las = laspy.create(point_format=1, file_version="1.1")
    las.x, las.y, las.z = sweep(0).xyz.T
    las.write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[25], content[90:94] = 0, bytes(4)
    (tmp_path / "a.las").write_bytes(content)
    run("compress", tmp_path / "a.las", tmp_path / "a.mcap", "--lossless")
    run("decompress", tmp_path / "a.mcap", tmp_path / "b.las")
    assert (tmp_path / "b.las").read_bytes() == content


def test_an_extra_dimension_keeps_its_stated_limits(tmp_path):
    las = tile()
    las.add_extra_dim(laspy.ExtraBytesParams("height", "f8"))
    las.height = np.arange(60.0) + 1
    las.write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    name = content.index(b"height")
    struct.pack_into("<d16xd", content, name + 60, 1, 60)
    (tmp_path / "a.las").write_bytes(content)
    run("compress", tmp_path / "a.las", tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / "b.las")
    [vlr] = laspy.read(tmp_path / "b.las").vlrs.get("ExtraBytesVlr")
    assert [(*field.min, *field.max) for field in vlr.extra_bytes_structs] == [(1, 60)]


def test_a_las_1_4_file_keeps_the_point_count_that_old_readers_use(tmp_path):
    laspy.convert(tile(), point_format_id=1, file_version="1.4").write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[107] = 60
    (tmp_path / "a.las").write_bytes(content)
    run("compress", tmp_path / "a.las", tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / "b.las")
    assert (tmp_path / "b.las").read_bytes() == content


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("missing", [1, 30, 64])
def test_a_file_cut_in_its_last_record_is_refused(tmp_path, name, missing):
    tile().write(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-missing])
    with pytest.raises(FileError, match="it is cut"):
        list(read(path))
