"""Print the prompts behind the figures in docs/benchmarks.md: python -m benchmarks.adapt_prompts rust|spanish

They are model-written parts, put together in every way. So held-out ones share their parts with the others.
"""

import itertools
import random
import sys

RUST = (
    "Write a Rust function that {} {}.|In Rust, write code that {} {}.|I need a Rust program that {} {}."
    "|Show me idiomatic Rust that {} {}.|Implement a Rust method that {} {}, with a test.",
    "sorts|reverses|counts|removes duplicates from|finds the largest of|filters|prints|groups|merges two lists of"
    "|searches through|validates|parses|serialises|caches|shuffles|builds an index of|iterates over|compares"
    "|reads a file of|keeps a queue of",
    "integers|strings|user records|file paths|log lines|points in a plane|timestamps|bytes|words in a text"
    "|HTTP headers|bank transactions|tree nodes|email addresses|matrix rows|sensor readings|playing cards"
    "|command-line arguments|key-value pairs|student grades|graph edges|prices|IP addresses|tasks with priorities"
    "|colours|book titles",
)
SPANISH = (
    "Explica {} {}.|Describe con detalle {} {}.|Escribe un párrafo sobre {} {}.|Quiero entender {} {}. ¿Me ayudas?"
    "|Resume en español {} {}.",
    "la historia de|las ventajas de|los problemas de|el futuro de|la importancia de|los tipos de|el origen de"
    "|los riesgos de|el coste de|los mitos sobre|el impacto social de|las ideas básicas de|los últimos cambios en"
    "|lo que un niño debe saber de|los errores más comunes en|tu opinión sobre|tres curiosidades de"
    "|el papel del gobierno en|las profesiones relacionadas con|cómo aprender más sobre",
    "la energía solar|la educación pública|la música clásica|la agricultura|la inteligencia artificial|la medicina"
    "|la cocina mexicana|los viajes en tren|la fotografía|las redes sociales|la pesca|la arquitectura|los videojuegos"
    "|la astronomía|la lectura|los deportes de equipo|la economía familiar|la pintura|las ciudades grandes"
    "|la jardinería|los idiomas|la moda|la democracia|los océanos|la publicidad",
)


def prompts(parts: tuple[str, str, str]) -> list[str]:
    forms, actions, subjects = (part.split("|") for part in parts)
    choose = random.Random(0).choice
    return [choose(forms).format(*pair) for pair in itertools.product(actions, subjects)]


if __name__ == "__main__":
    print("\n".join(prompts({"rust": RUST, "spanish": SPANISH}[sys.argv[1]])))
