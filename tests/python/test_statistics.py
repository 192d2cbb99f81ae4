"""Weighted statistics, Parks' distribution and the figures of `shots`, against NumPy and SciPy."""

import re
import shutil

import numpy as np
import pytest
from harness import Lake
from pytest import approx
from scipy import integrate, optimize, special, stats

SCALE, PELLET_DIAMETER, PELLET_LENGTH = 0.1, 4, 6
DENSITY = 205.9


@pytest.fixture
def lake(lake):
    lake.ingest_array("a", np.zeros((2, 4, 5), np.uint8))
    return lake


def table(lake, **columns):
    path, values = lake.folder / "table.csv", np.transpose(list(columns.values()))
    np.savetxt(path, values, fmt="%.17e", delimiter=",", header=",".join(columns), comments="")
    return f"'{path}'"


def quantile(values, share, weights=None):
    return np.quantile(values, share, weights=weights, method="inverted_cdf")


def parks_sample(rng, beta, smallest, count):
    # x K0(x) is the density of twice the geometric mean of two exponential variables.
    sizes = 2 * np.sqrt(rng.exponential(size=(2, 40 * count)).prod(0)) / beta
    return sizes[sizes >= smallest][:count]


def survival(x):
    return x * special.k1(x) if np.any(x) else 1


def parks_fit(sizes, smallest):
    sizes = sizes[sizes >= smallest]

    def cost(beta):
        return -np.log(beta**2 * sizes * special.k0(beta * sizes) / survival(beta * smallest)).sum()

    bounds = np.array([0.1, 30]) / sizes.mean()
    beta = optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 1e-9 / sizes.mean()}).x
    step = 1e-3 * beta
    shares = 1 - survival(beta * sizes) / survival(beta * smallest)
    counts, _ = np.histogram(shares, min(10, len(sizes) // 5), (0, 1))
    return {
        "beta": beta,
        "beta_error": step / np.sqrt(cost(beta - step) - 2 * cost(beta) + cost(beta + step)),
        "fitted": len(sizes),
        "ks_distance": stats.kstest(shares, "uniform").statistic,
        "p_value": stats.chisquare(counts, ddof=1).pvalue if len(sizes) >= 20 else None,
    }


@pytest.mark.parametrize("whole", [False, True])
def test_weighted_quantile_equals_numpy(lake, whole):
    rng, shares = np.random.default_rng(0), [0, 0.001, 0.1, 0.25, 0.3, 0.5, 0.7, 0.999, 1]
    # Groups from a few rows to several batches. Whole numbers give ties, and weights of 0.
    g = rng.permutation(np.repeat(range(5), [4, 10, 20, 1000, 20000]))
    v, w = rng.integers(0, 6, (2, len(g))) if whole else (rng.normal(size=len(g)), rng.lognormal(0, 3, len(g)))
    calls = ", ".join(f"weighted_quantile(v, w, {share})" for share in shares)
    found = lake.rows(f"SELECT {calls} FROM {table(lake, g=g, v=v, w=w)} GROUP BY g ORDER BY g")
    assert found == [tuple(quantile(v[(g == i) & (w > 0)], shares, w[(g == i) & (w > 0)])) for i in range(5)]


@pytest.mark.parametrize("width", [0.1, 0.3, 2])
def test_weighted_histogram_equals_numpy(lake, width):
    rng = np.random.default_rng(1)
    v, w = np.append(rng.normal(size=300), 9.05), rng.lognormal(size=301)
    bins = lake.value(f"SELECT weighted_histogram(v, w, {width}) FROM {table(lake, v=v, w=w)}")
    edges = width * np.arange(v.min() // width, v.max() // width + 2)
    weights, _ = np.histogram(v, edges, weights=w)
    found = [[row[name] for row in bins] for name in ["low", "high", "weight", "share"]]
    assert np.array(found) == approx(np.array([edges[:-1], edges[1:], weights, weights / w.sum()]), abs=1e-9)


def test_parks_cdf_is_the_integral_of_the_density(lake):
    sizes = np.array([0, 1e-6, 0.01, 0.3, 0.79, 0.81, 2, 10])
    found = lake.values(f"SELECT parks_cdf(d, 2.5) FROM {table(lake, d=sizes)} ORDER BY d")
    assert found == approx([integrate.quad(lambda x: x * special.k0(x), 0, 2.5 * d)[0] for d in sizes], abs=1e-7)
    assert lake.rows("SELECT parks_cdf(-1, 1), parks_cdf(1e9, 1), parks_cdf(1e-300, 1)") == [approx((0, 1, 0))]


@pytest.mark.parametrize(
    ("beta", "smallest", "count"), [(2, 0, 500), (2, 0.3, 2000), (2, 1.5, 40), (3000, 2e-4, 300), (0.002, 90, 15)]
)
def test_parks_fit_equals_scipys_truncated_likelihood(lake, beta, smallest, count):
    sizes = np.append(parks_sample(np.random.default_rng(2), beta, smallest, count), [smallest / 2] * bool(smallest))
    found = lake.value(f"SELECT parks_fit(d, {smallest}) FROM {table(lake, d=sizes)}")
    expected = parks_fit(sizes, smallest)
    assert found["beta"] == approx(expected["beta"], rel=1e-5)
    assert found.pop("p_value") == approx(expected.pop("p_value"))
    assert found == approx(expected, rel=1e-3)


def test_parks_error_and_p_value_mean_what_they_say(lake):
    groups, count = 400, 150
    d = parks_sample(np.random.default_rng(3), 2, 0.4, groups * count)
    rows = table(lake, g=np.arange(len(d)) % groups, d=d)
    fits = lake.values(f"SELECT parks_fit(d, 0.4) FROM {rows} GROUP BY g")
    betas, errors, p = (np.array([fit[name] for fit in fits]) for name in ["beta", "beta_error", "p_value"])
    assert betas.mean() == approx(2, rel=0.015)
    assert errors.mean() == approx(betas.std(), rel=0.1)
    assert 0.02 < (p < 0.05).mean() < 0.09
    assert p.mean() == approx(0.5, abs=0.06)


def test_parks_fit_rejects_other_distributions(lake):
    rng = np.random.default_rng(4)
    rows = table(lake, a=rng.uniform(0.4, 3, 1000), b=rng.normal(2, 0.2, 1000), c=0.4 + 0.3 * rng.pareto(1.5, 1000))
    (fits,) = lake.rows(f"SELECT parks_fit(a, 0.4), parks_fit(b, 0.4), parks_fit(c, 0.4) FROM {rows}")
    assert all(fit["p_value"] < 1e-6 for fit in fits)


def columns(lake, query):
    rows = lake.sql(query)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(scope="module")
def plume(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("plume"))
    lake.run("simulate", "x.cine", "--width=640", "--height=304", "--frames=40", "--fragments=80")
    lake.run("ingest", "x.cine", "--mm-per-px", SCALE)
    lake.run("import", "truth", "x.masks.csv")
    # The true masks keep overlapping fragments apart. In these they merge.
    lake.run("label", "mask", "threshold(image, 'below', 0.75, background)")
    pellet = [f"pellet_diameter_mm={PELLET_DIAMETER}", f"pellet_length_mm={PELLET_LENGTH}"]
    lake.run("set", "--video", "x", "roi=10,60,620,200", f"density_kg_m3={DENSITY}", *pellet)
    return lake


@pytest.mark.parametrize("column", ["truth", "mask"])
def test_every_figure_of_a_shot_follows_from_its_fragments(plume, column):
    (shot,) = plume.sql(f"SELECT * FROM shots('{column}')")
    fragments = columns(plume, f"SELECT * FROM fragments('{column}')")
    seen = columns(plume, f"SELECT area, status FROM sightings('{column}') LEFT JOIN tracks('{column}') USING (track)")
    d, speeds, angles = fragments["diameter_mm"], fragments["speed_m_s"], fragments["angle_deg"]
    assert len(d) > 50
    volumes, spheres, grown = fragments["volume_mm3"], np.pi / 6 * d**3, d + SCALE
    grown_volumes = volumes * (grown / d) ** 3
    assert fragments["sphere_volume_mm3"] == approx(spheres)
    assert (0.35 * spheres < volumes).all() and (volumes < spheres).all()
    assert fragments["diameter_px"] == approx(d / SCALE)
    direction = stats.circmean(angles, 180, -180)
    volume_speed = np.average(speeds, weights=volumes)
    smallest = max(3 * SCALE, 1.25 * quantile(d, 0.02))
    fit = parks_fit(d, smallest)
    statuses = {"untracked": None, **{name: name for name in ["fragment", "still", "dust", "merged", "short"]}}
    assert "still" not in seen["status"]
    expected = {
        "video": "x",
        "complete": True,
        "quality": "good",
        "problems": None,
        "left_out": False,
        "accepted": None,
        "sphere_volume_mm3": spheres.sum(),
        "mass_mg": volumes.sum() * DENSITY / 1000,
        "blur_px": np.median(fragments["blur_px"]),
        **{name: np.nanmedian(fragments[name][d >= 4 * SCALE].astype(float)) for name in ["contrast", "sharpness"]},
        "fragments": len(d),
        "volume_mm3": volumes.sum(),
        "pellet_share": volumes.sum() / (np.pi * (PELLET_DIAMETER / 2) ** 2 * PELLET_LENGTH),
        **{f"d{n}_mm": quantile(d, n / 100) for n in [20, 50, 80]},
        **{f"volume_d{n}_mm": quantile(d, n / 100, volumes) for n in [20, 50, 80]},
        "mean_speed_m_s": speeds.mean(),
        "speed_spread_m_s": speeds.std(),
        "volume_mean_speed_m_s": volume_speed,
        "volume_speed_spread_m_s": np.sqrt(np.average((speeds - volume_speed) ** 2, weights=volumes)),
        "mean_angle_deg": direction,
        "spray_angle_deg": np.ptp(quantile((angles - direction + 180) % 360, [0.05, 0.95])),
        "parks_beta_per_mm": approx(fit["beta"], rel=1e-5),
        "parks_beta_error_per_mm": approx(fit["beta_error"], rel=1e-3),
        "parks_smallest_mm": smallest,
        "parks_p_value": fit["p_value"],
        "d50_px": quantile(d, 0.5) / SCALE,
        "volume_d50_px": quantile(d, 0.5, volumes) / SCALE,
        "mean_speed_px_frame": fragments["speed_px_frame"].mean(),
        "used_frames": 40,
        **{f"{name}_frames": 0 for name in ["unlabelled", "excluded", "outside_window", "corrected"]},
        "outside_roi_share": 1 - seen["area"].sum() / plume.value(f"SELECT sum(area) FROM regions('{column}')"),
        **{f"{k}_share": np.average(seen["status"] == v, weights=seen["area"]) for k, v in statuses.items()},
        "mid_view_starts": fragments["starts_mid_view"].sum(),
        "largest_share": volumes.max() / volumes.sum(),
        "estimated_share": np.average(fragments["size_from"] != "clean", weights=volumes),
        "half_pixel_volume_change": grown_volumes.sum() / volumes.sum() - 1,
        "half_pixel_d50_change": quantile(grown, 0.5) / quantile(d, 0.5) - 1,
        "half_pixel_volume_d50_change": quantile(grown, 0.5, grown_volumes) / quantile(d, 0.5, volumes) - 1,
    }
    sizing = SCALE * np.linalg.norm([0.1, 0.08 / shot["sharpness"], 0.02 * shot["blur_px"]])
    volume_error = np.hypot(sizing / SCALE * (grown_volumes - volumes).sum(), 0.2 * (spheres - volumes).sum())
    rows = np.arange(len(d))
    for name, statistic, error in [
        ("volume_{}_mm3", lambda i: volumes[i].sum(), volume_error),
        ("d50_{}_mm", lambda i: quantile(d[i], 0.5), sizing),
        ("volume_d50_{}_mm", lambda i: quantile(d[i], 0.5, volumes[i]), sizing),
        ("mean_speed_{}_m_s", lambda i: speeds[i].mean(), 0),
    ]:
        options = dict(n_resamples=2000, method="percentile", vectorized=False, rng=0)
        resampled = stats.bootstrap([rows], lambda i, of=statistic: of(i.astype(int)), **options)
        value = statistic(rows)
        for end, sign, shares in [("low", -1, [0.005, 0.06]), ("high", 1, [0.94, 0.995])]:
            widths = np.hypot(quantile(resampled.bootstrap_distribution, shares) - value, 1.96 * error)
            least, most = sorted(np.maximum(value + sign * widths, 0))
            assert least * (1 - 1e-9) <= shot.pop(name.format(end)) <= most * (1 + 1e-9), name.format(end)
    # test_verdict.py checks the spray's figures, and the diagnostics by the verdicts that they give.
    sprays = r"d32|dv\d|span|log_normal|rosin"
    diagnostics = r"smallest_seen|(occluded|blob|stray|noise|missed|break_up|late)_share|signal_to_noise|dust_depth"
    shot = {name: value for name, value in shot.items() if not re.match(f"{sprays}|{diagnostics}", name)}
    assert shot == {name: approx(value) if isinstance(value, float) else value for name, value in expected.items()}


def test_a_fragments_size_and_velocity_follow_from_its_clean_sightings(plume):
    seen = columns(plume, "SELECT * FROM sightings('truth') WHERE clean")
    fragments = plume.sql("SELECT * FROM fragments('truth') WHERE clean_sightings >= 3")
    assert len(fragments) > 50
    for fragment in fragments:
        own = seen["track"] == fragment["track"]
        across, down = (stats.linregress(seen["time_s"][own], seen[axis][own] * SCALE / 1000) for axis in "xy")
        assert fragment["diameter_mm"] == approx(SCALE * np.sqrt(4 * np.median(seen["area"][own]) / np.pi))
        assert fragment["speed_m_s"] == approx(np.hypot(across.slope, down.slope))
        assert fragment["speed_error_m_s"] == approx(np.hypot(across.stderr, down.stderr) / np.sqrt(2), rel=1e-3)
        assert fragment["angle_deg"] == approx(np.degrees(np.arctan2(-down.slope, across.slope)))


def test_the_scale_enters_each_column_with_the_power_of_its_unit(plume, tmp_path):
    lake = Lake(tmp_path)
    shutil.copytree(plume.path, lake.path)
    queries = ["SELECT * FROM shots", "SELECT * FROM tracks ORDER BY track", "SELECT * FROM sightings LIMIT 50"]
    powers = {r"_per_mm$": -1, r"_mm3$|_mg$|^pellet_share$": 3, r"_mm$|_m_s$": 1, "": 0}
    before = [row for query in queries for row in lake.sql(query)]
    assert [name for name, value in before[0].items() if value is None] == ["problems", "accepted"]
    for scale in [3 * SCALE, ""]:
        lake.run("set", "--video", "x", f"mm_per_px={scale}")
        for old, new in zip(before, (row for query in queries for row in lake.sql(query)), strict=True):
            for name, value in old.items():
                power = next(power for unit, power in powers.items() if re.search(unit, name))
                if power and value is not None:
                    value = approx(value * 3**power) if scale else None
                assert new[name] == value, name
