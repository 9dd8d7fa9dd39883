"""Says why a library cannot do something in a cell, and what does work.

A library's own message would send a script to check its connection, or to install something.
"""

import re

# Each pattern is looked for in the exception's qualified name, its message and the script's line.
_ADVICE = {
    r"Failed to download extension \W+httpfs|object-store error|CURL error|AWS Error": (
        "This reader opens its own sockets, and a cell has none. If the policy allows the host, "
        "download the file with urllib.request.urlretrieve(url, name), and read that."
    ),
    r"Failed to download extension": (
        "A cell cannot download DuckDB's extensions. Read the file with pandas or geopandas, "
        "and query that table by its variable's name."
    ),
    r"duckdb\.IOException.*(Read-only file system|Permission denied).*(?i:\battach\b)": (
        "A mount is read-only, so write ATTACH '...' (READ_ONLY)."
    ),
    r"^sqlite3\..*(unable to open|readonly) database.*(?i:\battach\b)": (
        "A mount is read-only. Open the database with sqlite3.connect, or attach a copy of it."
    ),
    r"(?i:kaleido).*\b(write|to)_image\b": (
        "plotly needs a browser to make an image, and a cell cannot run one. "
        "Use fig.write_html('out/chart.html'), or draw it with matplotlib."
    ),
    r"requires the vl-convert-python package": (
        "Use chart.save('out/chart.html'), or draw it with matplotlib."
    ),
    r"^cv2\.error.*\b(imshow|waitKey|namedWindow|destroyAllWindows)\(": (
        "A cell has no windows. To see an image, use plt.imshow, or cv2.imwrite it to out/."
    ),
    r"^builtins\.ValueError: unknown file extension: \.(mp4|avi|mov|webm)": (
        "matplotlib needs ffmpeg for a video. Save the animation as a .gif."
    ),
    r"^builtins\.OSError: cannot open resource": (
        "That font is not installed. Use ImageFont.load_default(size)."
    ),
    r"^psutil\.(NoSuchProcess|AccessDenied)|^builtins\.(FileNotFound|Permission)Error.*'/proc/": (
        "A cell cannot read /proc, but for cpuinfo and meminfo. For its own memory and time, use "
        "resource.getrusage(resource.RUSAGE_SELF) or tracemalloc."
    ),
}


def advice(error: BaseException, message: str, line: str) -> str:
    text = f"{type(error).__module__}.{type(error).__name__}: {message[:2000]} {line}"
    return next((it for sign, it in _ADVICE.items() if re.search(sign, text, re.DOTALL)), "")
