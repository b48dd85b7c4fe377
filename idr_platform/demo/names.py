"""Name lists for synthetic people, in roughly descending order of frequency."""

# ruff: noqa: SIM905
# A nickname follows its name after a slash.
FEMALE_NAMES = """
Mary/Molly Jennifer/Jen Elizabeth/Liz Maria Sarah/Sally Jessica/Jess Emily/Em Patricia/Pat Linda/Lindy
Ashley/Ash Susan/Sue Laura Karen Lisa Michelle/Shelly Amanda/Mandy Anna/Annie Barbara/Barb Emma
Stephanie/Steph Nancy/Nan Melissa/Mel Rebecca/Becky Kimberly/Kim Margaret/Peggy Olivia/Liv Nicole/Nikki
Angela/Angie Rachel Katherine/Kate Sandra/Sandy Samantha/Sam Amy Hannah Christina/Tina Deborah/Debbie Lauren
Heather Megan/Meg Victoria/Vicky Donna Carol Julie Kelly Andrea/Andi Cynthia/Cindy Sofía Catherine/Cathy
Sharon Michele Brenda Pamela/Pam Christine/Chris Abigail/Abby Madison/Maddie Diane Alexandra/Alex
Natalie/Nat Grace Julia Isabella/Bella Kathleen/Kathy Teresa/Terry Ana Sara Erin Danielle/Dani
Jacqueline/Jackie Helen Brittany Amber Taylor Janet/Jan Ruth Chloe Vanessa Monica Tiffany Alice Gloria Rosa
Carmen Daniela Gabriela/Gabby Judith/Judy Virginia/Ginny Denise Kayla Jasmine Erica Dorothy/Dot Valerie/Val
Wendy Paula Leah Mia Zoë Renée Priya Mei Fatima Aisha Yesenia Keisha Ebony Latoya Lucía Ximena
Guadalupe/Lupe Noor Leila Ananya Deepa Lakshmi Yuki Hana Minh Linh Jing Ying Soo-jin Olga Irina Svetlana
Agnieszka Ingrid Siobhan Maeve Chiara Francesca/Fran Amara Ngozi Imani Jordan Casey Robin Jamie
Eleanor/Ellie Josephine/Jo Penelope/Penny Beatrice/Bea Harriet/Hattie Naomi Miriam Esther Bianca Yolanda
Colleen Tamara/Tammy Marisol Paige Sydney Autumn Hazel Ivy Nora Stella Clara Audrey
""".split()

MALE_NAMES = """
Michael/Mike James/Jim John/Jack David/Dave Robert/Bob William/Bill Christopher/Chris Daniel/Dan Joseph/Joe
Matthew/Matt Thomas/Tom Richard/Rick Anthony/Tony Andrew/Andy Joshua/Josh Charles/Chuck Mark Steven/Steve
Kevin/Kev Brian Paul José/Pepe Jason Ryan Nicholas/Nick Eric Timothy/Tim Jacob/Jake Jonathan/Jon
Jeffrey/Jeff Justin Kenneth/Ken Benjamin/Ben Edward/Ed Brandon Scott Alexander/Alex Samuel/Sam Stephen/Steve
Gregory/Greg Juan Tyler George Ronald/Ron Donald/Don Patrick/Pat Aaron Adam Nathan/Nate Gary Carlos Luis
Peter/Pete Zachary/Zach Kyle Frank Raymond/Ray Ethan Noah Henry/Hank Dennis/Denny Douglas/Doug Jeremy Sean
Shawn Lawrence/Larry Gerald/Jerry Keith Christian Austin Dylan Jordan Bryan Gabriel/Gabe Jesús Miguel Logan
Liam Mason Walter/Walt Arthur/Art Roger Albert/Al Vincent/Vince Philip/Phil Russell/Russ Victor/Vic Antonio
Francisco/Paco Jorge Mario Alejandro Manuel/Manny Ricardo Diego Andrés Marcus Travis Cody Derek Ian Evan
Owen Lucas Caleb Isaac Theodore/Ted Frederick/Fred Leonard/Len Eugene/Gene Mohammed Muhammad Ahmed Ali Omar
Hassan Wei Jun Hao Min-jun Hiroshi Kenji Tuan Minh Raj Amit Rahul Arjun Sanjay Vikram Dmitri Sergei Piotr
Tomasz Lars Declan Marco Giovanni Jamal Darnell Tyrone Malik Andre Kwame Emeka Taylor Casey Robin Jamie
Maxwell/Max Oliver/Ollie Mitchell/Mitch Bradley/Brad Wesley/Wes Curtis/Curt Craig Todd Glenn Wayne Bruce
Neil Colin Felix Hugo Oscar Simon Elijah/Eli
""".split()

_COMMON_SURNAMES = """
Smith Johnson Williams Brown Jones García Miller Davis Rodriguez Martinez Hernandez Lopez Wilson Gonzalez
Anderson Lee Thomas Taylor Moore Martin Jackson Thompson White Pérez Harris Clark Nguyen Sanchez Lewis
Robinson Ramirez Young Walker Allen King Wright Scott Hill Torres Green Flores Adams Baker Nelson Hall
Rivera Campbell Carter Mitchell Roberts Kim Patel Phillips Evans Gomez Turner Parker Díaz Edwards Collins
Cruz Stewart Morris Reyes Murphy Cook Morales Rogers Morgan Ortiz Cooper Peterson Reed Bailey Kelly Howard
Chen Cox Ward Ramos Richardson Watson Brooks Wood James Bennett Gray Chavez Hughes Mendoza Price Ruiz Myers
Long Foster Sanders Ross Powell Castillo Sullivan Russell Jenkins Perry Butler Barnes Fisher Henderson
Coleman Wang Tran Simmons Patterson Jordan Reynolds Hamilton Graham Wallace Vasquez Romero West Cole Hayes
Gibson Bryant Ellis Stevens Murray Ford Marshall Owens McDonald Harrison Kennedy Wells Woods Olson Webb
Tucker Freeman Burns Henry Snyder Simpson Crawford Porter Mason Shaw Gordon Wagner Hunter Hicks Dixon Hunt
Palmer Holmes Stone Meyer Boyd Mills Warren Fox Rose Rice Schmidt Ferguson Nichols Herrera Medina Ryan
Weaver Daniels Stephens Gardner Payne Dunn Pierce Arnold Spencer Hawkins Grant Hansen Castro Hoffman Hart
Elliott Cunningham Knight Li Singh Zhang Liu Park Khan Shah Cohen O'Brien O'Connor Muñoz Peña Le Pham Wong
Yang Wu Huang Choi Kumar Sharma Gupta Ali Ahmed Schneider Schultz Becker Keller Weber Müller Kowalski Novak
Ivanov Petrov Rossi Russo Romano Esposito DeLuca D'Angelo Silva Santos Costa Okafor Mensah Haddad Tanaka
Sato Larsen Lindqvist MacDonald McCarthy Fitzgerald Gallagher Walsh Doyle Dubois LeBlanc Fontaine Goldberg
Katz Friedman Papadopoulos Yilmaz Begay Van_Dyke De_la_Cruz St._Clair
""".split()

_STEMS = """
Ash Black Brad Brook Cald Carl Crom Dal Dun East Ell Fair Farn Gold Green Had Hal Hart Haw Hol Kings Kirk
Lang Lind Lock Mar Mel Mid Mor New North Oak Pem Pen Rad Red Ren Ros Rut Sand Shel South Stan Stock Sut
Thorn Town Under Wake Wal War Went West Whit Wil Win Wood Yar Ab Ack Bal Bar Ber Bor Bran Cas Cor Dan Dor
Eck Fal Fer Gal Gar Gor Gran Hel Hoff Jan Kal Kar Kess Kol Kov Lam Lor Mal Man Mon Nor Ol Pal Pet Rein Rom
Sal San Schar Sor Stein Tal Tor Val Var Vol Zan Zim
""".split()

_ENDINGS = """
ton ley son man ford er well wood field berg worth ham by ing ner sen ski ini ez ado etti ov ich stein mann
strom dahl ian akis ano elli era land more wick ridge croft ard ett ock
""".split()

# Most people have a rare surname, so the list needs a long tail.
_RARE_SURNAMES = [
    stem + middle + ending
    for middle in ("", "en", "a", "er", "in", "o", "el", "is")
    for ending in _ENDINGS
    for stem in _STEMS
]
SURNAMES = [name.replace("_", " ") for name in _COMMON_SURNAMES] + _RARE_SURNAMES
STREETS = [
    *"Main Oak Park Maple 2nd Pine Washington Cedar 1st Elm Lake 3rd Hill Walnut Church Sunset 4th".split(),
    *"Lincoln River Highland Spring Ridge 5th Willow Mill Jefferson Meadow Forest Chestnut Center".split(),
    *"Franklin Valley Cherry Birch Prospect Broad Market Union Dogwood Hickory Orchard College".split(),
    *_RARE_SURNAMES[:1500],
]
