"""Names from several cultures. Given names and surnames are correlated, and some surnames are very common."""

# ruff: noqa: SIM905
from itertools import product
from typing import NamedTuple

import polars as pl

from idr_platform.demo.seeded_random import SeededRandom


class NameCulture(NamedTuple):
    given_names: list[str]  # in descending order of frequency
    surnames: list[str]
    surname_offset: float  # of the Zipf distribution; a low one concentrates people on few surnames


def _join_parts(starts: str, ends: str, separator: str = "") -> list[str]:
    return [start + separator + end for end, start in product(ends.split(), starts.split())]


_SPANISH_SURNAMES = """García Rodríguez González Fernández López Martínez Sánchez Pérez Gómez Martín Jiménez
Ruiz Hernández Díaz Moreno Muñoz Álvarez Romero Alonso Gutiérrez Navarro Torres Domínguez Vázquez Ramos Gil
Serrano Blanco Molina Morales Suárez Ortega Delgado Castro Ortiz Rubio Marín Sanz Iglesias Medina"""

NAME_CULTURES = (
    NameCulture(
        """Antonio María Manuel Carmen José Ana Francisco Isabel David Laura Juan Cristina Javier Marta Daniel
        Lucía Carlos Pilar Jesús Elena Alejandro Paula Miguel Raquel Rafael Rosa Pablo Rocío Sergio Beatriz
        Fernando Nuria Jorge Silvia Alberto Irene Álvaro Inés Diego Montserrat""".split(),
        [*_SPANISH_SURNAMES.split(), *_join_parts(_SPANISH_SURNAMES, _SPANISH_SURNAMES, " ")],
        20,
    ),
    NameCulture(
        [
            *"Wei Fang Jing Min Li Lei Jun Yan Tao Ming Chao Na Ping Gang Hui".split(),
            *_join_parts(
                "Xiao Jian Zhi Yu Hong Wen Xiu Guo Hai Jia Zi Shu Chun Li Mei Yong",
                "ming hua ying jun wei ling feng qiang lan hao xin yi mei dong ping rong",
            ),
        ],
        """Wang Li Zhang Liu Chen Yang Huang Zhao Wu Zhou Xu Sun Ma Zhu Hu Guo He Gao Lin Luo Zheng Liang Xie
        Song Tang Han Feng Deng Cao Peng Zeng Xiao Tian Dong Yuan Pan Cai Jiang Yu Du""".split(),
        3,
    ),
    NameCulture(
        """Amit Priya Rahul Sunita Rajesh Anita Sanjay Pooja Anil Neha Suresh Kavita Ramesh Deepa Vijay Anjali
        Manoj Lakshmi Ashok Rekha Arjun Divya Vikram Meena Ravi Shreya Prakash Swati Ganesh
        Nandini""".split(),
        [
            *"Kumar Singh Sharma Patel Devi Gupta Das Yadav Reddy Shah Rao Nair Joshi Mehta Iyer".split(),
            *_join_parts(
                "Desh Kul Pat Ban Chat Muk Gaik Bhan Man Tend Gav Shir Nag Venk Ram Sub",
                "mukh karni wardhan erjee wad darkar ulkar askar odkar arajan atesh anathan",
            ),
        ],
        4,
    ),
    NameCulture(
        """Michael Sabine Thomas Petra Andreas Monika Wolfgang Ursula Klaus Renate Jürgen Helga Stefan Karin
        Uwe Birgit Frank Gisela Bernd Heike Dieter Anja Matthias Katrin Holger Silke Lukas Jana""".split(),
        [
            *"Müller Schmidt Schneider Fischer Weber Meyer Wagner Becker Schulz Hoffmann Koch Bauer".split(),
            *_join_parts(
                "Alten Eichen Rosen Linden Stein Neu Ober Nieder Hage Kirch Wester Birken Falken Mühl Grün",
                "berg bach feld hof meier mann hausen dorf brink kamp huber thal bauer stein",
            ),
        ],
        8,
    ),
    NameCulture(
        _join_parts("Hiro Taka Masa Yoshi Kazu Toshi Nori Aki Tomo Haru", "shi ko yuki mi hiko ya to e"),
        _join_parts(
            "Yama Naka Mori Taka Matsu Ishi Fuji Kawa Shima Miya Nishi Kita Hira Oka Sugi",
            "da moto mura kawa no shita guchi zaki hara saka",
        ),
        10,
    ),
)


def assign_culture_names(people: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Rename most households of `people`, which has the columns of `population.make_people`.

    Each household draws one of NAME_CULTURES, or keeps its names.
    """
    person_rng = SeededRandom(people["person"].to_numpy(), f"{seed} cultures")
    household_rng = person_rng.with_ids(people["household"], "household")
    culture_indices = pl.Series(household_rng.draw_integers("culture", 0, len(NAME_CULTURES) + 1))
    for index, culture in enumerate(NAME_CULTURES):
        names = {
            "first_name": person_rng.draw_zipf("given", culture.given_names, offset=15),
            "last_name": household_rng.draw_zipf("surname", culture.surnames, culture.surname_offset),
            "nickname": None,
            "former_last_name": None,
        }
        people = people.with_columns(
            pl.when(culture_indices == index).then(value).otherwise(column).alias(column)
            for column, value in names.items()
        )
    return people
